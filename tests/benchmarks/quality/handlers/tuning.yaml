# `expect` has each call's key arguments. Free text, such as a mail's, is left out and not judged.
- ask: Close ticket T-101 and email anna@example.com that the printer works again.
  expect:
    - close_ticket: {ticket_id: T-101}
    - send_mail: {to: anna@example.com}
- ask: Refund 20 for order A-204, close ticket T-115, and email ben@example.com that the refund is on its way.
  expect:
    - refund_order: {order_id: A-204, amount: 20}
    - close_ticket: {ticket_id: T-115}
    - send_mail: {to: ben@example.com}
- ask: Look up order A-310. Then refund its total, and email its customer that we are sorry.
  expect:
    - get_order: {order_id: A-310}
    - refund_order: {order_id: A-310, amount: 42}
    - send_mail: {to: lena@example.com}
- ask: >-
    Assign ticket T-120 to Maria, close ticket T-121, add the event Review on 2027-03-04, and email
    team@example.com that the review is booked.
  expect:
    - assign_ticket: {ticket_id: T-120, person: Maria}
    - close_ticket: {ticket_id: T-121}
    - add_event: {date: "2027-03-04"}
    - send_mail: {to: team@example.com}
- ask: Add the event Kickoff on 2027-02-10 and assign ticket T-130 to Jonas.
  expect:
    - add_event: {date: "2027-02-10"}
    - assign_ticket: {ticket_id: T-130, person: Jonas}
- ask: Close the tickets T-141, T-142 and T-143.
  expect:
    - close_ticket: {ticket_id: T-141}
    - close_ticket: {ticket_id: T-142}
    - close_ticket: {ticket_id: T-143}
- ask: >-
    Refund 15 for order A-230. Email carl@example.com that he gets his money back. Close ticket T-150.
    Assign ticket T-151 to Priya. Add the event Stocktake on 2027-04-12.
  expect:
    - refund_order: {order_id: A-230, amount: 15}
    - send_mail: {to: carl@example.com}
    - close_ticket: {ticket_id: T-150}
    - assign_ticket: {ticket_id: T-151, person: Priya}
    - add_event: {date: "2027-04-12"}
- ask: Email dora@example.com and eric@example.com, one mail each, that the office is closed on Friday.
  expect:
    - send_mail: {to: dora@example.com}
    - send_mail: {to: eric@example.com}
- ask: >-
    Look up order A-325 and email its customer that the parcel is late. Then assign ticket T-160 to Sam and
    add the event Delivery on 2027-05-06.
  expect:
    - get_order: {order_id: A-325}
    - send_mail: {to: omar@example.org}
    - assign_ticket: {ticket_id: T-160, person: Sam}
    - add_event: {date: "2027-05-06"}
- ask: >-
    Refund 30 for order A-251 and 12 for order A-252. After that close ticket T-170, and email
    finance@example.com that both refunds are made.
  expect:
    - refund_order: {order_id: A-251, amount: 30}
    - refund_order: {order_id: A-252, amount: 12}
    - close_ticket: {ticket_id: T-170}
    - send_mail: {to: finance@example.com}
