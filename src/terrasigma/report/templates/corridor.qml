{# The QGIS style of a corridor's `layer`. It names fields and holds none of their values. #}
{% from "styles.qml" import options %}
{% macro paint(colour) %}{{ rgb(colour) | join(",") }},255{% endmacro %}
{% macro line(colour, width, style="solid") %}
<layer class="SimpleLine" enabled="1">{{ options({"line_color": paint(colour), "line_width": width, "line_style": style}) }}</layer>
{% endmacro %}
{% macro marker(shape, colour, size) %}
<layer class="SimpleMarker" enabled="1">{{ options({"name": shape, "color": paint(colour), "size": size, "outline_color": "255,255,255,255", "outline_width": 0.2}) }}</layer>
{% endmacro %}
{% set label, placement, farthest, tip = {
  "clearances": ["if(\"probability\" >= %s, format_number(\"distance_m\", 2) || ' m', NULL)" % chances[1].lowest, 0, 2001, '<b>[% format_number("distance_m", 2) %] m to [% "obstacle" %]</b><br>[% format_number("distance_lower_m", 2) %] to [% format_number("distance_upper_m", 2) %] m<br>[% round(100 * "probability") %]% likely inside [% "limit_m" %] m'],
  "conductors": ['"conductor"', 2, 301, '<b>Conductor [% "conductor" %]</b><br>sag [% format_number("sag_m", 2) %] m'],
  "findings": ["\"rank\" || '. ' || \"kind\"", 0, 10001, '<b>[% "rank" %]. [% "kind" %]</b><br>[% round(100 * "probability") %]% likely to need [% "action" %]'],
  "spans": ["'Span ' || \"span\"", 2, 25001, '<b>Span [% "span" %]</b><br>[% round("length_m") %] m, [% "conductors" %] conductors'],
  "towers": ["'T' || \"tower\"", 0, 25001, '<b>Tower [% "tower" %]</b><br>[% round("height_m") %] m high'],
}[layer] %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|Labeling|MapTips|LayerConfiguration" labelsEnabled="1">
{% if layer == "clearances" %}
  <renderer-v2 type="graduatedSymbol" attr="probability" graduatedMethod="GraduatedColor" enableorderby="1">
    <ranges>
      {% for band in chances %}
      <range symbol="{{ loop.index0 }}" lower="{{ band.lowest }}" upper="{{ band.highest }}" label="{{ band.label }}" render="true"/>
      {% endfor %}
    </ranges>
    <symbols>
      {% for band in chances %}
      <symbol type="line" name="{{ loop.index0 }}" alpha="1" clip_to_extent="1">
        {{ line(band.colour, 0.4) }}
        {# A dot on the obstacle, since from above a clearance may have no length. #}
        <layer class="MarkerLine" enabled="1">
          {{ options({"placement": "lastvertex", "placements": "LastVertex", "rotate": 0}) }}
          <symbol type="marker" name="@{{ loop.index0 }}@1" alpha="1">{{ marker("circle", band.colour, band.millimetres) }}</symbol>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
    <orderby><orderByClause asc="1" nullsFirst="1">"probability"</orderByClause></orderby>
  </renderer-v2>
{% elif layer == "findings" %}
  <renderer-v2 type="categorizedSymbol" attr="action">
    <categories>
      <category symbol="0" value="rework" label="Rework" render="true"/>
      <category symbol="1" value="reflight" label="Reflight" render="true"/>
    </categories>
    <symbols>
      {% for colour in (colours.rework, colours.reflight) %}
      <symbol type="fill" name="{{ loop.index0 }}" alpha="1" clip_to_extent="1">
        {{ line(colour, 0.5) }}
        <layer class="CentroidFill" enabled="1">
          <symbol type="marker" name="@{{ loop.index0 }}@1" alpha="1">{{ marker("diamond", colour, 4) }}</symbol>
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
{% else %}
  <renderer-v2 type="singleSymbol">
    <symbols>
      <symbol type="{{ 'marker' if layer == 'towers' else 'line' }}" name="0" alpha="1" clip_to_extent="1">
        {{ marker("square", colours.tower, 2.6) if layer == "towers" else line(colours.wire, 0.26) if layer == "conductors" else line(colours.tower, 0.3, "dash") }}
      </symbol>
    </symbols>
  </renderer-v2>
{% endif %}
  <labeling type="simple">
    <settings>
      <text-style fieldName="{{ label }}" isExpression="1" allowHtml="0" fontWeight="50" fontSize="9" fontSizeUnit="Point" textColor="27,37,48,255" textOpacity="1">
        <text-buffer bufferDraw="1" bufferSize="0.9" bufferSizeUnits="MM" bufferColor="255,255,255,255" bufferOpacity="1"/>
      </text-style>
      <placement placement="{{ placement }}" placementFlags="10" dist="2" distUnits="MM" priority="5" geometryGenerator="end_point($geometry)" geometryGeneratorType="PointGeometry" geometryGeneratorEnabled="{{ (layer == 'clearances') | int }}"/>
      <rendering drawLabels="1" obstacle="0" scaleVisibility="1" scaleMin="0" scaleMax="{{ farthest }}"/>
    </settings>
  </labeling>
  <previewExpression>"{{ {"clearances": "span", "findings": "rank"}.get(layer, layer[:-1]) }}"</previewExpression>
  <mapTip enabled="1">{{ tip }}</mapTip>
  <layerGeometryType>{{ {"towers": 0, "findings": 2}.get(layer, 1) }}</layerGeometryType>
</qgis>
