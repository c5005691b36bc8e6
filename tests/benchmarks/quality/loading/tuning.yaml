# Every second task avoids the words of its tool's name.
- ask: Please close ticket T-210.
  expect: [close_ticket: {ticket_id: T-210}]
- ask: Give the customer 35 back on order A-711.
  expect: [refund_order: {order_id: A-711, amount: 35}]
- ask: How many of SKU-88 do we have in stock?
  expect: [get_stock: {sku: SKU-88}]
- ask: Where is my package? The number is ZX4471.
  expect: [track_parcel: {tracking_number: ZX4471}]
- ask: Book the room Atlas for 2027-03-18.
  expect: [book_room: {room: Atlas, date: "2027-03-18"}]
- ask: The user jmeyer has left the company, so block that login.
  expect: [disable_account: {username: jmeyer}]
- ask: Approve expense X-54, the receipts are fine.
  expect: [approve_expense: {expense_id: X-54}]
- ask: Let kim@example.com know that the contract is signed.
  expect: [send_mail: {to: kim@example.com}]
- ask: Log 6 hours on project P-12 for me.
  expect: [log_hours: {project_id: P-12, hours: 6}]
- ask: From today SKU-40 should cost 19.
  expect: [set_price: {sku: SKU-40, price: 19}]
