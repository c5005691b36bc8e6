# A tool with `rows` is a read, which looks its first argument up there. Every argument is required.
send_mail: {description: Send an email to one address., arguments: {to: string, text: string}}
send_sms: {description: Send a text message to a phone number., arguments: {phone: string, text: string}}
post_message: {description: Post a message in a chat channel., arguments: {channel: string, text: string}}
create_ticket: {description: Open a new support ticket., arguments: {title: string}}
close_ticket: {description: Close a support ticket., arguments: {ticket_id: string}}
assign_ticket: {description: Assign a ticket to a person., arguments: {ticket_id: string, person: string}}
add_event: {description: Add an event to the calendar., arguments: {title: string, date: string}}
cancel_event: {description: Cancel a meeting in the calendar., arguments: {event_id: string}}
book_room: {description: Book a meeting room for a day., arguments: {room: string, date: string}}
refund_order: {description: Refund an amount of an order., arguments: {order_id: string, amount: number}}
cancel_order: {description: Cancel an order that has not shipped., arguments: {order_id: string}}
create_invoice: {description: Create an invoice for a customer., arguments: {customer_id: string, amount: number}}
mark_invoice_paid: {description: Mark an invoice as paid., arguments: {invoice_id: string}}
approve_expense: {description: Approve an expense claim., arguments: {expense_id: string}}
reject_expense: {description: Reject an expense claim., arguments: {expense_id: string}}
request_leave: {description: Request a day of leave for an employee., arguments: {employee_id: string, date: string}}
log_hours: {description: Log hours of work on a project., arguments: {project_id: string, hours: number}}
reset_password: {description: Reset a user's password., arguments: {username: string}}
disable_account: {description: Disable a user's account., arguments: {username: string}}
share_document: {description: Share a document with an address., arguments: {document_id: string, email: string}}
delete_document: {description: Delete a document., arguments: {document_id: string}}
set_price: {description: Set the price of a product., arguments: {sku: string, price: number}}
reorder_product: {description: Order more of a product from its supplier., arguments: {sku: string, quantity: integer}}
unsubscribe: {description: Remove an address from the newsletter., arguments: {email: string}}
get_order:
  description: Look up an order's status and total.
  arguments: {order_id: string}
  rows: {A-702: {status: shipped, total: 64}}
get_customer:
  description: Look up a customer's contact details.
  arguments: {customer_id: string}
  rows: {C-19: {email: office@example.org, city: Graz}}
track_parcel:
  description: Track a parcel's delivery.
  arguments: {tracking_number: string}
  rows: {ZX4471: {status: out for delivery}}
get_stock:
  description: Get how many of a product are in stock.
  arguments: {sku: string}
  rows: {SKU-88: {in_stock: 14}}
get_leave_balance:
  description: Get an employee's remaining days of leave.
  arguments: {employee_id: string}
  rows: {E-31: {days: 9}}
get_weather:
  description: Get the weather forecast for a city.
  arguments: {city: string}
  rows: {Lisbon: {forecast: rain, celsius: 16}}
