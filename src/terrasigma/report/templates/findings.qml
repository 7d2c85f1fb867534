{# A QGIS style. It names fields and holds none of their values, so users' text is never evaluated. #}
{% from "styles.qml" import as_text, options %}
{% macro label(expression, size, priority) %}
<settings>
  <text-style fieldName="{{ expression }}" isExpression="1" allowHtml="0" fontWeight="50" forcedBold="{{ (priority > 5) | int }}" fontSize="{{ size }}" fontSizeUnit="Point" textColor="27,37,48,255" textOpacity="1">
    <text-buffer bufferDraw="1" bufferSize="0.9" bufferSizeUnits="MM" bufferColor="255,255,255,255" bufferOpacity="1"/>
  </text-style>
  <text-format autoWrapLength="36" useMaxLineLengthForAutoWrap="1"/>
  <placement placement="0" dist="2.2" distUnits="MM" centroidWhole="0" priority="{{ priority }}"/>
  <rendering drawLabels="1" obstacle="0"/>
</settings>
{% endmacro %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|Labeling|MapTips|LayerConfiguration" labelsEnabled="1">
  <renderer-v2 type="graduatedSymbol" attr="rank" graduatedMethod="GraduatedColor" enableorderby="1">
    <ranges>
      {% for band in bands %}
      <range symbol="{{ loop.index0 }}" lower="{{ band.first }}" upper="{{ band.last }}" label="{{ band.label }}" render="true"/>
      {% endfor %}
    </ranges>
    <symbols>
      {% for band in bands %}
      {% set colour = rgb(band.colour) | join(",") %}
      <symbol type="fill" name="{{ loop.index0 }}" alpha="1" clip_to_extent="1">
        <layer class="SimpleFill" enabled="1">
          {{ options({"color": colour ~ ",60", "outline_color": colour ~ ",255", "outline_width": 0.4, "joinstyle": "round"}) }}
        </layer>
        {# A dot of fixed size, since from afar an outline is smaller than a pixel. #}
        <layer class="CentroidFill" enabled="1">
          <symbol type="marker" name="@{{ loop.index0 }}@1" alpha="1">
            <layer class="SimpleMarker" enabled="1">
              {{ options({"name": "circle", "color": colour ~ ",255", "size": band.millimetres, "outline_color": "255,255,255,255", "outline_width": 0.2}) }}
            </layer>
          </symbol>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
    <orderby><orderByClause asc="0" nullsFirst="0">"rank"</orderByClause></orderby>
  </renderer-v2>
  <labeling type="rule-based">
    {% set reason = "\"rank\" || '. ' || \"reason\"" %}
    <rules>
      <rule description="Worst, from afar" filter="&quot;rank&quot; &lt;= {{ bands[0].last }}" scalemindenom="1501">{{ label('"rank"', 11, 10) }}</rule>
      <rule description="Worst" filter="&quot;rank&quot; &lt;= {{ bands[0].last }}" scalemaxdenom="1501">{{ label(reason, 10, 10) }}</rule>
      <rule description="Others" filter="&quot;rank&quot; > {{ bands[0].last }}" scalemaxdenom="751">{{ label(reason, 8, 3) }}</rule>
    </rules>
  </labeling>
  <previewExpression>"rank"</previewExpression>
  <mapTip enabled="1"><![CDATA[<b>[% "rank" %]. {{ as_text("reason") }}</b><br>[% "points" %] points, [% round(100 * "probability") %]% likely wrong<br>{{ as_text("tile") }}]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
