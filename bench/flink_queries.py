"""Nexmark's streams and queries in Flink SQL."""

TABLES = {
    "person": "id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING,"
    " state STRING, date_time BIGINT, extra STRING",
    "auction": "id BIGINT, item_name STRING, description STRING, initial_bid BIGINT,"
    " reserve BIGINT, date_time BIGINT, expires BIGINT, seller BIGINT, category BIGINT,"
    " extra STRING",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,"
    " date_time BIGINT, extra STRING",
}

TEN = "INTERVAL '10' SECOND"
WINDOW = "window_start, window_end"
DAY = "DATE_FORMAT(ts, 'yyyy-MM-dd')"
MINUTE = "DATE_FORMAT(ts, 'HH:mm')"
BID = "auction, bidder, price, channel, url, date_time, extra"
LOT = """a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS auction_date_time,
    a.expires, a.seller, a.category, a.extra AS auction_extra"""
TIMELY_BIDS = """auction a JOIN bid b
    ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires"""
BANDS = ("price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000")


def tumble(table: str) -> str:
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(ts), {TEN}))"


def counts(what: str, name: str) -> str:
    by_band = (
        f"COUNT({what}) FILTER (WHERE {band}) AS rank{n}_{name}"
        for n, band in enumerate(BANDS, 1)
    )
    return ", ".join([f"COUNT({what}) AS total_{name}", *by_band])


BID_COUNTS = counts("*", "bids")
ALL_COUNTS = f"""{BID_COUNTS}, {counts("DISTINCT bidder", "bidders")},
    {counts("DISTINCT auction", "auctions")}"""

# Each query asks for the operators that its version in Flink's own Nexmark suite does, and for
# the columns of answers/. That suite has no working q6; this one is a top-N.
QUERIES = {
    "q0": "SELECT auction, bidder, price, date_time, extra FROM bid",
    "q1": "SELECT auction, bidder, price * 0.908 AS price, date_time, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE auction % 123 = 0",
    "q3": """SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON p.id = a.seller
        WHERE p.state IN ('CA', 'ID', 'OR') AND a.category = 10""",
    "q4": f"""WITH sale AS (
            SELECT a.category, MAX(b.price) AS price FROM {TIMELY_BIDS} GROUP BY a.id, a.category)
        SELECT category, AVG(CAST(price AS DOUBLE)) AS avg_price FROM sale GROUP BY category""",
    "q5": f"""WITH tally AS (
            SELECT auction, COUNT(*) AS num, {WINDOW}
            FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, {TEN}))
            GROUP BY auction, {WINDOW}),
        best AS (SELECT MAX(num) AS num, {WINDOW} FROM tally GROUP BY {WINDOW})
        SELECT t.auction, t.num, millis(t.window_start) AS starttime FROM tally t JOIN best b
        ON t.window_start = b.window_start AND t.window_end = b.window_end AND t.num >= b.num""",
    "q6": f"""WITH sale AS (
            SELECT a.id, a.seller, a.expires, MAX(b.price) AS price FROM {TIMELY_BIDS}
            GROUP BY a.id, a.seller, a.expires),
        ranked AS (SELECT *, ROW_NUMBER() OVER
            (PARTITION BY seller ORDER BY expires DESC, id DESC) AS n FROM sale)
        SELECT seller, AVG(CAST(price AS DOUBLE)) AS avg_price FROM ranked WHERE n <= 10
        GROUP BY seller""",
    "q7": f"""WITH best AS (
            SELECT MAX(price) AS price, millis(window_start) AS starttime FROM {tumble("bid")}
            GROUP BY {WINDOW})
        SELECT b.auction, b.bidder, b.price, b.date_time, b.extra FROM bid b JOIN best
        ON b.price = best.price AND b.date_time >= starttime AND b.date_time < starttime + 10000""",
    "q8": f"""WITH joined AS (
            SELECT id, name, {WINDOW} FROM {tumble("person")} GROUP BY id, name, {WINDOW}),
        selling AS (SELECT seller, {WINDOW} FROM {tumble("auction")} GROUP BY seller, {WINDOW})
        SELECT j.id, j.name, millis(j.window_start) AS starttime FROM joined j JOIN selling s
        ON j.id = s.seller AND j.window_start = s.window_start AND j.window_end = s.window_end""",
    "q9": f"""WITH ranked AS (
            SELECT a.id, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time,
                a.expires, a.seller, a.category, a.extra, b.auction, b.bidder, b.price,
                b.date_time AS bid_date_time, b.extra AS bid_extra,
                ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS n
            FROM {TIMELY_BIDS})
        SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller,
            category, extra, auction, bidder, price, bid_date_time, bid_extra
        FROM ranked WHERE n <= 1""",
    "q10": f"SELECT auction, bidder, price, date_time, extra, {DAY} AS dt, {MINUTE} AS hm FROM bid",
    "q11": f"""SELECT bidder, COUNT(*) AS bid_count, millis(SESSION_START(ts, {TEN})) AS starttime,
            millis(SESSION_END(ts, {TEN})) AS endtime
        FROM bid GROUP BY bidder, SESSION(ts, {TEN})""",
    "q12": f"""SELECT bidder, COUNT(*) AS bid_count, millis(window_start) AS starttime,
            millis(window_end) AS endtime
        FROM {tumble("bid")} GROUP BY bidder, {WINDOW}""",
    # The filesystem connector cannot serve lookups, so a function holds the table in a map.
    "q13": """SELECT auction, bidder, price, date_time, `value`
        FROM bid, LATERAL TABLE(side_input(auction % 10000)) AS s(`value`)""",
    "q14": """SELECT auction, bidder, price * 0.908 AS price,
            CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime'
                 WHEN HOUR(ts) IN (7, 19) THEN 'otherTime' ELSE 'nightTime' END AS bid_time_type,
            date_time, extra, count_c(extra) AS c_counts
        FROM bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000""",
    "q15": f"SELECT {DAY} AS `day`, {ALL_COUNTS} FROM bid GROUP BY {DAY}",
    "q16": f"""SELECT channel, {DAY} AS `day`, MAX({MINUTE}) AS `minute`, {ALL_COUNTS}
        FROM bid GROUP BY channel, {DAY}""",
    "q17": f"""SELECT auction, {DAY} AS `day`, {BID_COUNTS}, MIN(price) AS min_price,
            MAX(price) AS max_price, AVG(CAST(price AS DOUBLE)) AS avg_price,
            SUM(price) AS sum_price
        FROM bid GROUP BY auction, {DAY}""",
    "q18": f"""SELECT {BID} FROM (SELECT *, ROW_NUMBER() OVER
            (PARTITION BY auction, bidder ORDER BY ts DESC) AS n FROM bid) WHERE n <= 1""",
    "q19": f"""SELECT * FROM (SELECT {BID}, ROW_NUMBER() OVER
            (PARTITION BY auction ORDER BY price DESC, date_time) AS rank_number FROM bid)
        WHERE rank_number <= 10""",
    "q20": f"""SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.date_time AS bid_date_time,
            b.extra AS bid_extra, {LOT}
        FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10""",
    "q21": """SELECT * FROM (SELECT auction, bidder, price, channel,
            CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
                WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                ELSE REGEXP_EXTRACT(url, '(?:^|&)channel_id=([^&]*)', 1) END AS channel_id
            FROM bid) WHERE channel_id IS NOT NULL""",
    "q22": "SELECT auction, bidder, price, channel, "
    + ", ".join(f"SPLIT_INDEX(url, '/', {n + 2}) AS dir{n}" for n in (1, 2, 3))
    + " FROM bid",
    "q23": f"""SELECT b.bidder, b.price, b.channel, b.url, b.extra AS bid_extra, p.id AS person_id,
            p.name, p.email_address, p.credit_card, p.city, p.state, p.extra AS person_extra, {LOT}
        FROM bid b JOIN person p ON p.id = b.bidder JOIN auction a ON a.seller = b.bidder""",
}
