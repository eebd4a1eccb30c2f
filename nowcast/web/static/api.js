// Talking to the API, with its token if it has one.

const RETRY_MS = 3000;
const SILENCE_MS = 40000; // the server speaks at least every 15 seconds

let asking = null;

function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = document.getElementById("login");
    dialog.onclose = () => {
      localStorage.setItem("nowcast-token", dialog.querySelector("input").value);
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

async function request(path, signal) {
  for (;;) {
    const token = localStorage.getItem("nowcast-token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`api/${path}`, { headers, signal });
    if (response.ok) return response;
    if (response.status !== 401) throw new Error((await response.json()).detail);
    await askForToken();
  }
}

export async function get(path, query = {}) {
  return (await request(`${path}?${new URLSearchParams(query)}`)).json();
}

// EventSource cannot send a token, so this reads the stream itself. It reconnects for ever.
export async function follow(onUpdate, onLost) {
  for (;;) {
    const connection = new AbortController();
    let watchdog;
    try {
      const response = await request("updates", connection.signal);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let text = ""; ; ) {
        watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
        const { value, done } = await reader.read();
        clearTimeout(watchdog);
        if (done) break;
        const events = (text + value).split("\n\n");
        text = events.pop();
        if (events.length) await onUpdate(JSON.parse(events.at(-1).match(/^data: (.*)$/m)[1]));
      }
    } catch (error) {
      console.warn(error);
    }
    clearTimeout(watchdog);
    connection.abort();
    onLost();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
