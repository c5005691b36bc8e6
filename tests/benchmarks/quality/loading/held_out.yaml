# Don't read or play these while you tune. Each is about as hard as the task at its place in tuning.yaml.
- ask: Please cancel order A-735.
  expect: [cancel_order: {order_id: A-735}]
- ask: Bill customer C-44 for 250.
  expect: [create_invoice: {customer_id: C-44, amount: 250}]
- ask: What is the weather going to be in Lisbon?
  expect: [get_weather: {city: Lisbon}]
- ask: How many vacation days does E-31 still have?
  expect: [get_leave_balance: {employee_id: E-31}]
- ask: Share document D-77 with lars@example.com.
  expect: [share_document: {document_id: D-77, email: lars@example.com}]
- ask: mia@example.com doesn't want our mailings any more, so take her off the list.
  expect: [unsubscribe: {email: mia@example.com}]
- ask: Reset the password of tkoch, he has forgotten it.
  expect: [reset_password: {username: tkoch}]
- ask: Call off meeting M-63, nobody can come.
  expect: [cancel_event: {event_id: M-63}]
- ask: Assign ticket T-290 to Elif for me.
  expect: [assign_ticket: {ticket_id: T-290, person: Elif}]
- ask: We are running low on SKU-52, so buy 40 more.
  expect: [reorder_product: {sku: SKU-52, quantity: 40}]
