{{ config(meta={"downwind": {"load": "auto", "full_above": "100%"}}) }}
{% set query = "select distinct status from " ~ ref("stg_orders") ~ " order by 1" %}
select customer_id
{% for status in (run_query(query).columns[0].values() if execute else []) %}
  , count(case when status = '{{ status }}' then 1 end) as {{ status }}
{% endfor %}
from {{ ref("stg_orders") }}
group by customer_id
