-- How many of the household profiles that marketing can target are large families with a car, by income?
-- Small: for the CPU.
SELECT ib_lower_bound, hd_buy_potential, count(*) AS profiles
FROM household_demographics
JOIN income_band ON ib_income_band_sk = hd_income_band_sk
WHERE hd_dep_count >= 4 AND hd_vehicle_count > 0 AND ib_lower_bound > 150000
GROUP BY ib_lower_bound, hd_buy_potential
ORDER BY ib_lower_bound, hd_buy_potential;
