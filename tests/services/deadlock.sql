-- Fails the 50th row that is written to `labels` as a deadlock would.
CREATE SEQUENCE written;
CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('written') = 50 THEN RAISE deadlock_detected; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER deadlock BEFORE INSERT ON labels FOR EACH ROW EXECUTE FUNCTION deadlock();
