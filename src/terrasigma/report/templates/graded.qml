{# A QGIS style for squares, by one field. #}
{% from "styles.qml" import options %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 type="graduatedSymbol" graduatedMethod="GraduatedColor" attr="{{ field }}">
    <ranges>
      {% for low, high, label, _ in bands %}
      <range symbol="{{ loop.index0 }}" lower="{{ low }}" upper="{{ high }}" label="{{ label }}" render="true"/>
      {% endfor %}
    </ranges>
    <symbols>
      {% for band in bands %}
      <symbol type="fill" name="{{ loop.index0 }}" alpha="0.7" clip_to_extent="1">
        <layer class="SimpleFill" enabled="1">
          {{ options({"color": rgb(band[3]) | join(",") ~ ",255", "outline_style": "no"}) }}
        </layer>
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
  <layerGeometryType>2</layerGeometryType>
</qgis>
