{{ config(meta={"downwind": {"load": "auto", "full_above": "100%"}}) }}
select customer_id
{% for column in adapter.get_columns_in_relation(ref("listed_orders")) if column.name in ("id", "amount") %}
  , sum({{ column.name }}) as {{ column.name }}
{% endfor %}
from {{ ref("listed_orders") }}
group by customer_id
