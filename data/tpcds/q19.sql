-- How much space do we hold in each state, in stores and in warehouses?
-- Small: for the CPU.
SELECT state, kind, count(*) AS sites, sum(square_feet) AS square_feet
FROM (
    SELECT s_state AS state, 'store' AS kind, s_floor_space AS square_feet FROM store WHERE s_rec_end_date IS NULL
    UNION ALL
    SELECT w_state, 'warehouse', w_warehouse_sq_ft FROM warehouse
) AS premises
GROUP BY state, kind
ORDER BY state, kind;
