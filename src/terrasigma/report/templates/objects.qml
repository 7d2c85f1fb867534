{# A QGIS style. It names fields and holds none of their values, so users' text is never evaluated. #}
{% from "styles.qml" import categories %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|MapTips|LayerConfiguration">
  <renderer-v2 type="categorizedSymbol" attr="if(&quot;reclassify&quot;, 'reclassify', &quot;kind&quot;)">
    {{ categories(dict(colours, reclassify="#4a0c4e"), rgb) }}
  </renderer-v2>
  <previewExpression>"id"</previewExpression>
  <mapTip enabled="1"><![CDATA[<b>[% "kind" %] [% "id" %]</b><br>Combined uncertainty [% round("combined", 2) %]]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
