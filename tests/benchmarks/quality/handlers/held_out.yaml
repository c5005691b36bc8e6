# Don't read or play these while you tune. Each is about as hard as the task at its place in tuning.yaml.
- ask: Assign ticket T-502 to Nora and email paul@example.com that someone is looking at his laptop.
  expect:
    - assign_ticket: {ticket_id: T-502, person: Nora}
    - send_mail: {to: paul@example.com}
- ask: Close ticket T-517, add the event Training on 2027-06-15, and email hana@example.com that she has a seat.
  expect:
    - close_ticket: {ticket_id: T-517}
    - add_event: {date: "2027-06-15"}
    - send_mail: {to: hana@example.com}
- ask: Look up order A-418. Then email its customer that the lamp is sold out, and refund its total.
  expect:
    - get_order: {order_id: A-418}
    - send_mail: {to: ruth@example.com}
    - refund_order: {order_id: A-418, amount: 58}
- ask: >-
    Refund 25 for order A-607, assign ticket T-523 to Felix, close ticket T-524, and email
    support@example.com that the case is settled.
  expect:
    - refund_order: {order_id: A-607, amount: 25}
    - assign_ticket: {ticket_id: T-523, person: Felix}
    - close_ticket: {ticket_id: T-524}
    - send_mail: {to: support@example.com}
- ask: Refund 18 for order A-615 and close ticket T-536.
  expect:
    - refund_order: {order_id: A-615, amount: 18}
    - close_ticket: {ticket_id: T-536}
- ask: Assign the tickets T-544, T-545 and T-546 to Ines.
  expect:
    - assign_ticket: {ticket_id: T-544, person: Ines}
    - assign_ticket: {ticket_id: T-545, person: Ines}
    - assign_ticket: {ticket_id: T-546, person: Ines}
- ask: >-
    Add the event Audit on 2027-09-08. Assign ticket T-552 to Tom. Email greta@example.com that the date
    is fixed. Refund 60 for order A-633. Close ticket T-558.
  expect:
    - add_event: {date: "2027-09-08"}
    - assign_ticket: {ticket_id: T-552, person: Tom}
    - send_mail: {to: greta@example.com}
    - refund_order: {order_id: A-633, amount: 60}
    - close_ticket: {ticket_id: T-558}
- ask: Add the events Workshop on 2027-07-01 and Party on 2027-07-09 to the calendar.
  expect:
    - add_event: {date: "2027-07-01"}
    - add_event: {date: "2027-07-09"}
- ask: >-
    Look up order A-463 and email its customer that we will collect the chair. Then add the event Pickup on
    2027-08-19 and close ticket T-565.
  expect:
    - get_order: {order_id: A-463}
    - send_mail: {to: ivan@example.org}
    - add_event: {date: "2027-08-19"}
    - close_ticket: {ticket_id: T-565}
- ask: >-
    Close ticket T-571 and ticket T-572. After that refund 45 for order A-659, and email
    sales@example.com that the complaints are handled.
  expect:
    - close_ticket: {ticket_id: T-571}
    - close_ticket: {ticket_id: T-572}
    - refund_order: {order_id: A-659, amount: 45}
    - send_mail: {to: sales@example.com}
