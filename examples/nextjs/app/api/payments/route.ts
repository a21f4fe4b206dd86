// A payment that is made once, however often it is sent. It needs DATABASE_URL, and this table:
//   CREATE TABLE charges (id serial PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL);
//
//   curl localhost:3000/api/payments -H 'x-customer: ann' -H 'idempotency-key: order-1' --data '{"cents":500}'
import { Pool } from "pg";
import { claimOf, idempotent, postgresStore } from "ritenta/idempotency";

const store = postgresStore(new Pool({ connectionString: process.env.DATABASE_URL }));

// A header stands in for a session here. Take the customer from something that a client cannot forge.
// A request that names no customer is refused, since guests who shared a scope would see each other's replies.
const customerOf = (request: Request): string | null => request.headers.get("x-customer");

async function pay(request: Request): Promise<Response> {
  const claim = claimOf(request, store);
  const cents = (await request.json().catch(() => null))?.cents;
  if (!Number.isSafeInteger(cents) || cents <= 0) {
    // Nothing was done, so the corrected request may use the same key.
    claim.release();
    return Response.json({ error: "cents must be a whole number above zero." }, { status: 400 });
  }
  // The charge and the record of its reply are committed together.
  const database = await claim.transaction();
  const insert = "INSERT INTO charges (customer, cents) VALUES ($1, $2) RETURNING id";
  const { rows } = await database.query(insert, [claim.scope, cents]);
  return Response.json({ id: rows[0].id, cents }, { status: 201 });
}

// All of the work is in the transaction, so it is safe to run again after a crash. Leave `atMostOnce` out as soon as
// the route calls a payment provider.
export const POST = idempotent(pay, { store, scope: customerOf, atMostOnce: false });
