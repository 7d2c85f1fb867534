{# A QGIS style. It names fields and holds none of their values, so users' text is never evaluated. #}
{% from "styles.qml" import as_text, options %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|MapTips|LayerConfiguration">
  <renderer-v2 type="categorizedSymbol" attr="risk">
    <categories>
      {% for risk in risks %}
      <category symbol="{{ loop.index0 }}" value="{{ risk.label }}" label="{{ risk.label }}" render="true"/>
      {% endfor %}
    </categories>
    <symbols>
      {% for risk in risks %}
      {# Seen through, since QGIS may put this layer over the findings. #}
      <symbol type="fill" name="{{ loop.index0 }}" alpha="0.6" clip_to_extent="1">
        <layer class="SimpleFill" enabled="1">
          {{ options({"color": rgb(risk.colour) | join(",") ~ ",255", "outline_color": "154,167,178,255", "outline_width": 0.1}) }}
        </layer>
        {% if risk.hatch %}
        {% set hatch = rgb(risk.hatch) | join(",") ~ ",255" %}
        <layer class="SimpleFill" enabled="1">
          {{ options({"style": "b_diagonal", "color": hatch, "outline_color": hatch, "outline_width": 0.4}) }}
        </layer>
        {% endif %}
      </symbol>
      {% endfor %}
    </symbols>
  </renderer-v2>
  <previewExpression>"tile"</previewExpression>
  <mapTip enabled="1"><![CDATA[<b>{{ as_text("tile") }}</b><br>[% "risk" %]<br>[% "problems" %]]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
