-- How large is a basket in each store, for customers born in each decade?
-- Moderate: an aggregate over an aggregate.
WITH baskets AS (
    SELECT ss_store_sk AS store_sk, ss_customer_sk AS shopper, ss_ticket_number,
           count(*) AS products, sum(ss_net_paid) AS paid
    FROM store_sales
    JOIN date_dim ON d_date_sk = ss_sold_date_sk
    WHERE d_year = 1999
    GROUP BY ss_store_sk, ss_customer_sk, ss_ticket_number
)
SELECT s_store_id, c_birth_year - c_birth_year % 10 AS decade,
       count(*) AS baskets, avg(products) AS mean_products, avg(paid) AS mean_paid, max(paid) AS largest
FROM baskets
JOIN store ON s_store_sk = store_sk
JOIN customer ON c_customer_sk = shopper
WHERE c_birth_year IS NOT NULL
GROUP BY 1, 2
ORDER BY s_store_id, decade;
