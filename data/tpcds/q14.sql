-- Which open stores have the most floor space for each employee to look after?
-- Small: for the CPU.
SELECT s_store_id, s_city, s_number_employees, s_floor_space,
       s_floor_space / s_number_employees AS square_feet_per_employee
FROM store
WHERE s_rec_end_date IS NULL AND s_number_employees > 0
ORDER BY square_feet_per_employee DESC NULLS LAST, s_store_id
LIMIT 10;
