-- For which reasons, in which departments, do web returns cost us the most?
-- Moderate: a star join and a top-k.
SELECT r_reason_desc, i_category, count(*) AS returned_lines, sum(wr_net_loss) AS loss, max(wr_net_loss) AS worst_loss
FROM web_returns
JOIN reason ON r_reason_sk = wr_reason_sk
JOIN item ON i_item_sk = wr_item_sk
JOIN date_dim ON d_date_sk = wr_returned_date_sk
WHERE d_year BETWEEN 2000 AND 2002 AND wr_net_loss > 0
GROUP BY r_reason_desc, i_category
ORDER BY loss DESC, r_reason_desc, i_category
LIMIT 30;
