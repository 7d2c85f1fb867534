{# A QGIS style. It names fields and holds none of their values, so users' text is never evaluated. #}
{% from "styles.qml" import options %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|MapTips|LayerConfiguration">
  <renderer-v2 type="categorizedSymbol" attr="if(&quot;reclassify&quot;, 'reclassify', &quot;kind&quot;)">
    {% set fills = dict(colours, reclassify="#4a0c4e") %}
    <categories>
      {% for name in fills %}<category symbol="{{ loop.index0 }}" value="{{ name }}" label="{{ name }}" render="true"/>{% endfor %}
    </categories>
    <symbols>
      {% for colour in fills.values() %}
      {% set channels = rgb(colour) | join(",") %}
      <symbol type="fill" name="{{ loop.index0 }}" alpha="1" clip_to_extent="1">
        <layer class="SimpleFill" enabled="1">{{ options({"color": channels ~ ",150", "outline_color": channels ~ ",255", "outline_width": 0.2}) }}</layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
  <previewExpression>"id"</previewExpression>
  <mapTip enabled="1"><![CDATA[<b>[% "kind" %] [% "id" %]</b><br>Combined uncertainty [% round("combined", 2) %]]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
