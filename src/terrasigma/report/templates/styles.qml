{# Parts of QGIS styles. #}
{% macro options(values) %}
<Option type="Map">
  {% for name, value in values.items() %}
  <Option type="QString" name="{{ name }}" value="{{ value }}"/>
  {% endfor %}
</Option>
{% endmacro %}
{% macro as_text(field) -%}
[% replace(replace("{{ field }}", '&', '&amp;'), '<', '&lt;') %]
{%- endmacro %}

{% macro categories(fills, rgb) %}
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
{% endmacro %}
