-- How many holidays and weekend days does each quarter of 2002 give us to plan for?
-- Small: for the CPU.
SELECT d_quarter_name, min(d_date) AS first_day, count(*) AS days_in_quarter,
       count(CASE WHEN d_holiday = 'Y' THEN 1 END) AS holidays,
       count(CASE WHEN d_weekend = 'Y' THEN 1 END) AS weekend_days
FROM date_dim
WHERE d_year = 2002
GROUP BY d_quarter_name
ORDER BY d_quarter_name;
