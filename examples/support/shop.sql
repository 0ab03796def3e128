CREATE TABLE tickets (id INTEGER PRIMARY KEY, email TEXT, subject TEXT, answered INTEGER);
INSERT INTO tickets VALUES
    (4470, 'customer0@example.com', 'Invoice for my order, please', 1),
    (4471, 'customer1@example.com', 'Parcel never arrived', 1),
    (4472, 'customer2@example.com', 'Kettle lid is cracked', 0),
    (4473, 'customer3@example.com', 'Change my delivery address', 0),
    (4474, 'customer4@example.com', 'Charged twice', 0),
    (4475, 'customer5@example.com', 'Do you ship to Norway?', 0);
