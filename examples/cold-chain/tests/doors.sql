--@test: a jump is measured against the same truck's last reading
RUN SCRIPT '../app.sql';

INSERT INTO readings VALUES ('T1', 0, 4.0), ('T2', 0, -18.0);
INSERT INTO readings VALUES ('T1', 300000, 7.0), ('T2', 300000, -14.5);
ASSERT VALUES door_opened (truck, seen, rise) VALUES ('T2', '00:05', 3.5);
