-- Between which states do the most gifts travel: web orders that one customer pays for and another receives?
-- Moderate: one dimension in two roles, compared with itself.
SELECT sender.ca_state AS from_state, recipient.ca_state AS to_state,
       count(*) AS gifts,
       sum(ws_net_paid) AS gift_value,
       sum(ws_ext_ship_cost) AS shipping
FROM web_sales
JOIN customer_address sender ON sender.ca_address_sk = ws_bill_addr_sk
JOIN customer_address recipient ON recipient.ca_address_sk = ws_ship_addr_sk
WHERE ws_bill_customer_sk <> ws_ship_customer_sk AND sender.ca_state <> recipient.ca_state
GROUP BY sender.ca_state, recipient.ca_state
ORDER BY gifts DESC, from_state, to_state
LIMIT 40;
