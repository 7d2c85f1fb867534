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
