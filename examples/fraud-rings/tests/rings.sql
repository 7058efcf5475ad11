--@test: reversing a transfer breaks its ring
RUN SCRIPT '../plans';

INSERT INTO transfers VALUES (1, 'ash', 'birch', 5000.00);
INSERT INTO transfers VALUES (2, 'birch', 'ash', 4000.00);
ASSERT VALUES ring_members (account, ring) VALUES ('ash', 'ash');
ASSERT VALUES ring_members (account, ring) VALUES ('birch', 'ash');

INSERT INTO transfers VALUES (2, 'birch', 'ash', 0.00);
ASSERT NULL VALUES ring_members (account) KEY ('ash');
ASSERT NULL VALUES ring_members (account) KEY ('birch');
