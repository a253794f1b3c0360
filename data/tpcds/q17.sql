-- Which carriers can we call on for each speed of delivery?
-- Small: for the CPU.
SELECT sm_type, sm_code, count(*) AS contracts, min(sm_carrier) AS first_carrier, max(sm_carrier) AS last_carrier
FROM ship_mode
GROUP BY sm_type, sm_code
ORDER BY sm_type, sm_code;
