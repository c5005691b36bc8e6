openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: /{version}
    variables: {version: {default: v1}}
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders.
      parameters:
        - {name: state, in: query, schema: {type: array, items: {type: string, enum: [open, paid]}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - name: filter
          in: query
          style: deepObject
          schema: {type: object, properties: {town: {type: string}}}
        - {name: X-Tenant, in: header, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
      responses:
        200: {description: Orders., content: {application/xml: {}, application/json: {}}}
    post:
      operationId: createOrder
      requestBody: {$ref: "#/components/requestBodies/Order"}
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    put:
      operationId: orders/replace
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Item"}}}
    delete: {}
  /orders/{id}/tags:
    post:
      operationId: tagOrder
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        content: {application/json: {schema: {type: array, items: {type: string}}}}
  /login:
    post:
      operationId: login
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              required: [name]
              properties: {name: {type: string}, scopes: {type: array, items: {type: string}}}
  /notes:
    post:
      operationId: addNote
      requestBody: {content: {text/plain: {schema: {type: string}}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  requestBodies:
    Order:
      required: true
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Stored"
              - required: [number, item]
                properties:
                  item: {$ref: "#/components/schemas/Item"}
                  note: {type: string, nullable: true}
  schemas:
    Stored:
      type: object
      properties: {number: {type: integer, readOnly: true}}
    Item:
      type: object
      required: [id]
      properties:
        id: {type: integer}
        parts: {type: array, items: {$ref: "#/components/schemas/Item"}}
