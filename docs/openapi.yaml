openapi: 3.1.0
info:
  title: Ravelin decision API
  version: "1"
  description: Decides on a tool call without proxying it. The caller must not act unless the verdict is `allow`.
  license: { name: MIT, identifier: MIT }
servers:
  - url: http://127.0.0.1:8900
security:
  - token: []

paths:
  /v1/evaluate:
    post:
      operationId: evaluate
      summary: Decide on one call
      requestBody: { $ref: "#/components/requestBodies/Question" }
      responses:
        "200": { $ref: "#/components/responses/Verdict" }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Denied" }
        "409": { $ref: "#/components/responses/ApprovalRequired" }
        "413": { $ref: "#/components/responses/Malformed" }
  /v1/evaluate/sse:
    post:
      operationId: evaluateAsEvent
      summary: Decide on one call, and answer with an event
      requestBody: { $ref: "#/components/requestBodies/Question" }
      responses:
        "200": { $ref: "#/components/responses/Event" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        4XX: { $ref: "#/components/responses/Event" }
  /v1/evaluate/stream:
    post:
      operationId: evaluateLines
      summary: Decide on a call for each line
      requestBody:
        required: true
        content:
          application/x-ndjson:
            schema: { $ref: "#/components/schemas/Question" }
      responses:
        "200": { $ref: "#/components/responses/Lines" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        4XX: { $ref: "#/components/responses/Lines" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The listener's token, or a client's own." }

  requestBodies:
    Question:
      required: true
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Question" }
          example:
            adapter: anthropic
            call: { type: tool_use, name: read_file, input: { path: notes.txt } }
            context: { server: files, session_id: chat-7, job_id: nightly }

  responses:
    Verdict:
      description: Any verdict, or with `--http-verdict-status strict` only `allow`.
      content: &answer
        application/json:
          schema: { $ref: "#/components/schemas/Answer" }
    Denied:
      description: With `--http-verdict-status strict`, the verdict `deny`. A foreign Host or Origin also gets 403, as text.
      content: *answer
    ApprovalRequired:
      description: With `--http-verdict-status strict`, the verdict `require_approval`.
      content: *answer
    Malformed:
      description: The body could not be judged, or is over `limits.message_bytes`. The verdict is `deny` and `exit_code` is 2.
      content: *answer
    Unauthorized:
      description: The token is missing or wrong.
    Event:
      description: One event named `evaluate`, whose data is an Answer. The status is that of `/v1/evaluate`.
      content:
        text/event-stream:
          schema: { type: string }
    Lines:
      description: >-
        An Answer for each line that is not blank, in order. The status is 200, or with
        `--http-verdict-status strict` that of the gravest answer.
      content:
        application/x-ndjson:
          schema: { $ref: "#/components/schemas/Answer" }

  schemas:
    Question:
      type: object
      required: [call]
      properties:
        adapter: { type: string, enum: [mcp, openai, anthropic, langchain, claude_code], default: mcp }
        call: { type: object, description: "The framework's own payload, unchanged." }
        context:
          type: object
          description: A call that leaves out its server or job is held to every stop and denial that names one.
          properties:
            server: { type: string, maxLength: 512 }
            session_id: { type: string, maxLength: 512 }
            job_id: { type: string, maxLength: 512 }
    Answer:
      type: object
      required: [verdict, exit_code, reasons, policy_digest, intent_digest, record, mode]
      properties:
        verdict: { type: string, enum: [allow, require_approval, deny] }
        exit_code: { type: integer, enum: [0, 2, 3, 4], description: What `ravelin evaluate` would exit with. }
        reasons:
          type: array
          description: The gravest first. In audit mode, what would have been objected.
          items: { $ref: "#/components/schemas/Reason" }
        policy_digest: { type: string, pattern: "^sha256:[0-9a-f]{64}$" }
        intent_digest:
          type: [string, "null"]
          pattern: "^hmac-sha256:[0-9a-f]{64}$"
          description: Of the server, the tool and the arguments. Null if the call could not be read.
        record: { type: [string, "null"], description: The audit record. Null if it could not be written. }
        mode: { type: string, enum: [audit, enforce] }
        effect: { type: string, enum: [read, write, execute, unknown] }
        message: { type: string, description: "What to tell the model, unless the call is allowed." }
        approval: { type: string, description: The id for `ravelin approvals allow`. }
        pack: { type: string, description: "The evidence pack's path, with `--pack-dir`." }
    Reason:
      type: object
      required: [code, rule, threat, message]
      properties:
        code:
          type: string
          enum: [PERMISSION_DENIED, APPROVAL_REQUIRED, PATH_ESCAPE, CONTENT_BLOCKED, INVALID_INPUT, RESOURCE_LIMIT,
                 TOOL_BUDGET_EXCEEDED, ANALYSIS_TIMEOUT, EMERGENCY_STOP, AUDIT_UNAVAILABLE]
        rule: { type: [string, "null"], description: "Null for what no rule decides, such as a stop." }
        threat: { type: [string, "null"], pattern: "^MCP(0[1-9]|10)$" }
        message: { type: string }
