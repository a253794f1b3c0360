CREATE TABLE people (
    id INTEGER PRIMARY KEY, name VARCHAR(20) NOT NULL, email TEXT UNIQUE, age SMALLINT CHECK (age >= 0),
    pay NUMERIC(10, 2) DEFAULT 0, born DATE, seen TIMESTAMP, at TIMESTAMPTZ DEFAULT now(), ok BOOLEAN DEFAULT true,
    tags TEXT[], w DOUBLE PRECISION, u UUID, b BYTEA, doc JSON
);
CREATE SCHEMA sales;
CREATE TABLE sales."Orders" (shop BIGINT, n INTEGER, total REAL, CONSTRAINT placed PRIMARY KEY (n, shop));
-- Laid out as PostgreSQL prints it, since Basalt keeps the text.
CREATE VIEW adults AS SELECT people.id,
    people.email
   FROM people
  WHERE people.age >= 18;
