-- Where do the customers live who shopped in a store in 2001 and did not come back in 2002?
-- Moderate: a semi join and an anti join.
SELECT ca_state, count(*) AS lapsed_customers, avg(2002 - c_birth_year) AS mean_age
FROM customer
JOIN customer_address ON ca_address_sk = c_current_addr_sk
WHERE EXISTS (
        SELECT 1
        FROM store_sales JOIN date_dim ON d_date_sk = ss_sold_date_sk
        WHERE ss_customer_sk = c_customer_sk AND d_year = 2001)
  AND NOT EXISTS (
        SELECT 1
        FROM store_sales JOIN date_dim ON d_date_sk = ss_sold_date_sk
        WHERE ss_customer_sk = c_customer_sk AND d_year = 2002)
GROUP BY ca_state
ORDER BY lapsed_customers DESC, ca_state;
