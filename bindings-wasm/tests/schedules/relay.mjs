// A TCP relay on loopback that can stall, cut and refuse what passes through it.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export class Relay {
  /** The port that it passes connections on to. */
  upstream;
  /** Counts the messages in both directions down, and cuts the connection in place of the last. */
  cutAfter = 0;
  #sockets = new Set();
  #stall;
  #refusesUntil = 0;
  #server = createServer({ noDelay: true }, (client) => {
    if (performance.now() < this.#refusesUntil) return void client.resetAndDestroy();
    const server = connect({ port: this.upstream, host: "127.0.0.1", noDelay: true });
    this.#pass(client, server);
    this.#pass(server, client);
  });

  #pass(from, to) {
    this.#sockets.add(from);
    from.on("error", () => {});
    from.on("close", () => this.#sockets.delete(from) && to.destroySoon());
    from.on("data", async (data) => {
      if (--this.cutAfter === 0) return void from.destroy();
      from.pause();
      await this.#stall;
      to.write(data);
      from.resume();
    });
  }

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return this.#server.address().port;
  }

  stall(length) {
    this.#stall = sleep(length);
  }

  /** Ends every connection, and refuses new ones for this long. */
  drop(length = 0) {
    this.#refusesUntil = performance.now() + length;
    for (const socket of this.#sockets) socket.destroy();
  }

  close() {
    this.drop();
    this.#server.close();
  }
}
