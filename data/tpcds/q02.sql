-- Which brands from different departments landed in the same basket most often in the last quarter of 2001?
-- Heavy: a fact table joined to itself, and a group for every pair of brands.
WITH basket_lines AS (
    SELECT ss_ticket_number AS ticket, i_category AS category, i_brand AS brand, ss_net_paid AS paid
    FROM store_sales
    JOIN date_dim ON d_date_sk = ss_sold_date_sk
    JOIN item ON i_item_sk = ss_item_sk
    WHERE d_year = 2001 AND d_qoy = 4 AND i_brand IS NOT NULL
)
SELECT a.category AS first_category, a.brand AS first_brand,
       b.category AS second_category, b.brand AS second_brand,
       count(*) AS times_together,
       sum(a.paid + b.paid) AS paid_together
FROM basket_lines a
JOIN basket_lines b ON b.ticket = a.ticket AND a.category < b.category
GROUP BY a.category, a.brand, b.category, b.brand
ORDER BY times_together DESC, first_category, first_brand, second_category, second_brand
LIMIT 100;
