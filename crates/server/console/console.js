const MAX_ROWS = 1000;
const MAX_CHARACTERS = 8 << 20;
const $ = (id) => document.getElementById(id);
let running = null;

function setToken(token) {
  if (token !== sessionStorage.token) delete sessionStorage.session;
  $('token').value = sessionStorage.token = token;
}

function takeTokenFromLink() {
  if (!location.hash.startsWith('#token=')) return;
  const token = location.hash.slice('#token='.length);
  history.replaceState(null, '', location.pathname);
  setToken(decodeURIComponent(token));
}

// Numbers stay as the server wrote them, since a double would round BIGINT and DECIMAL.
const parse = (text) => JSON.parse(text, (_, value, { source }) => (typeof value === 'number' ? JSON.rawJSON(source) : value));

// Parses the start of a reply, up to its last whole row.
function parseStart(text) {
  let [depth, end] = [0, 0];
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"?|[[\]{}]/g)) {
    if ('[{'.includes(token)) depth++;
    else if (']}'.includes(token) && --depth === 2) end = index + 1;
  }
  return { ...parse(`${text.slice(0, end)}]}`), partial: true };
}

async function post(sql) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}`, 'Content-Type': 'application/json' };
  const body = JSON.stringify({ sql, session: sessionStorage.session });
  const response = await fetch('/api/v1/sql', { method: 'POST', headers, body, signal: running.signal });
  let text = '';
  try {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await reader.read()).done; ) {
      if ((text += chunk.value).length > MAX_CHARACTERS) return parseStart(text);
    }
    return parse(text);
  } catch (error) {
    // A query that fails midway writes its error as a last line, which a browser may drop with the cut connection.
    const last = text.trimEnd().split('\n').at(-1);
    if (last.startsWith('{"error"')) return parse(last);
    throw new Error(`The reply broke off (${error.message}). If the query failed, system.queries has its error.`);
  }
}

function addCell(row, tag, value) {
  const cell = row.appendChild(document.createElement(tag));
  cell.textContent = typeof value === 'string' ? value : JSON.stringify(value).replace(/^null$/, 'NULL');
  cell.className = value === null ? 'null' : JSON.isRawJSON(value) ? 'number' : '';
}

function show({ columns = [], rows = [], notices = [], partial }) {
  const shown = rows.slice(0, MAX_ROWS);
  const count = `${rows.length.toLocaleString('en')}${partial ? ' or more' : ''} row${rows.length === 1 ? '' : 's'}`;
  const summary = shown.length < rows.length ? `The first ${MAX_ROWS.toLocaleString('en')} of ${count}` : count;
  $('status').textContent = [columns.length ? summary : 'Done', ...notices].join('\n');
  if (!columns.length) return;
  const table = $('result').appendChild(document.createElement('table'));
  const [head, body] = [table.createTHead().insertRow(), table.createTBody()];
  for (const { name, type } of columns) addCell(head, 'th', `${name}\n${type}`);
  for (const values of shown) {
    const row = body.insertRow();
    for (const value of values) addCell(row, 'td', value);
  }
}

async function explain({ kind, message, hint, position }) {
  // A missing table is not_found too, but then the session still answers.
  if (kind === 'not_found' && /session/.test(message) && (await post('SELECT 1')).error?.kind === kind) {
    delete sessionStorage.session;
    return 'The session has expired, with its attachments, secrets and scratch tables. Run again to start a new one.';
  }
  const place = position && `at line ${position.line.rawJSON}, column ${position.column.rawJSON}`;
  return [message, place, hint].filter(Boolean).join('\n');
}

$('form').addEventListener('submit', async (event) => {
  event.preventDefault();
  if (running) return;
  setToken($('token').value.trim());
  running = new AbortController();
  [$('status').textContent, $('error').textContent, $('result').textContent] = ['Running…', '', ''];
  $('cancel').disabled = false;
  try {
    if (!JSON.rawJSON) throw new Error('This browser is too old to show numbers exactly.');
    const reply = await post($('sql').value);
    if (reply.error) throw new Error(await explain(reply.error));
    sessionStorage.session = reply.session;
    show(reply);
  } catch (error) {
    $('status').textContent = running.signal.aborted ? 'Cancelled. A write that had begun to commit still completes.' : '';
    if (!running.signal.aborted) $('error').textContent = error.message;
  }
  running.abort(); // stops a query whose reply was read only in part
  [running, $('cancel').disabled] = [null, true];
});
$('form').addEventListener('keydown', (event) => {
  if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) $('form').requestSubmit();
});
$('cancel').addEventListener('click', () => running?.abort());
addEventListener('hashchange', takeTokenFromLink);
setToken(sessionStorage.token ?? '');
takeTokenFromLink();
