# A tool with `rows` is a read, which looks its first argument up there. Every argument is required.
get_order:
  description: Look up an order's customer email and total.
  arguments: {order_id: string}
  rows:
    A-310: {email: lena@example.com, total: 42}
    A-325: {email: omar@example.org, total: 75}
    A-418: {email: ruth@example.com, total: 58}
    A-463: {email: ivan@example.org, total: 36}
refund_order: {description: Refund an amount of an order., arguments: {order_id: string, amount: number}}
send_mail: {description: Send an email to one address., arguments: {to: string, text: string}}
close_ticket: {description: Close a ticket., arguments: {ticket_id: string}}
assign_ticket: {description: Assign a ticket to a person., arguments: {ticket_id: string, person: string}}
add_event: {description: Add an event to the calendar., arguments: {title: string, date: string}}
