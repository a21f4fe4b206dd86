// Stands before the routes on workerd, which notices a client that leaves only through a service binding.
export default {
  async fetch(request, { routes }) {
    const stay = Number(request.headers.get("stay"));
    const init = { method: request.method, headers: request.headers, signal: AbortSignal.timeout(stay) };
    try {
      const response = await routes.fetch(request.url, init);
      return new Response(await response.text(), response);
    } catch {
      return new Response("left", { status: 499 });
    }
  },
};
