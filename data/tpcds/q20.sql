-- How many catalogs of each kind have we printed, and how thick are they?
-- Small: for the CPU.
SELECT cp_type, count(DISTINCT cp_catalog_number) AS catalogs, count(*) AS pages,
       max(cp_catalog_page_number) AS thickest
FROM catalog_page
WHERE cp_type IS NOT NULL
GROUP BY cp_type
ORDER BY cp_type;
