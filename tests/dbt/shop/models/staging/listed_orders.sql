select {{ adapter.get_columns_in_relation(ref("stg_orders")) | map(attribute="name") | join(", ") }}
from {{ ref("stg_orders") }}
