{# A QGIS style. Types appear only as values and labels, so users' text is never evaluated. #}
{% from "styles.qml" import categories %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="type">{{ categories(colours, rgb) }}</renderer-v2>
  <layerGeometryType>2</layerGeometryType>
</qgis>
