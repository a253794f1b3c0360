-- What did each product earn in the stores each year once its returns are taken off? The buyers want the whole list.
-- Heavy: two fact tables joined on a composite key, and a sort with no LIMIT.
SELECT i_item_id, d_year,
       sum(ss_quantity) AS units_sold,
       sum(coalesce(sr_return_quantity, 0)) AS units_returned,
       sum(ss_net_paid - coalesce(sr_return_amt, 0)) AS kept_revenue
FROM store_sales
LEFT JOIN store_returns ON sr_ticket_number = ss_ticket_number AND sr_item_sk = ss_item_sk
JOIN item ON i_item_sk = ss_item_sk
JOIN date_dim ON d_date_sk = ss_sold_date_sk
GROUP BY i_item_id, d_year
ORDER BY kept_revenue DESC NULLS LAST, i_item_id, d_year;
