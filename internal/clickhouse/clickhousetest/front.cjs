// Serves an embedded ClickHouse engine as ClickHouse's HTTP interface does, and
// prints its port. It ends when its standard input closes.
//
// Arguments: the folder that holds node_modules, and one for the engine's files.
const fs = require('node:fs');
const http = require('node:http');
const [modules, folder] = process.argv.slice(2);
const { Session } = require(modules + '/node_modules/chdb');

const users = {};

// The cluster "two" has two shards. Their address is the engine's own, so they run inside it.
function startEngine(port) {
  const shard = `<shard><replica><host>127.0.0.1</host><port>${port}</port></replica></shard>`;
  const config = folder + '/config.xml';
  fs.writeFileSync(config, `<clickhouse><tcp_port>${port}</tcp_port><remote_servers><two>${shard}${shard}</two></remote_servers></clickhouse>`);

  // The engine has no logins, so each user is a connection with the settings of a profile.
  for (const [name, password, profile] of [
    ['default', '', 'readonly = 0'],
    ['reader-name', 'p@ss/word', 'readonly = 1'],
    ['hasty', '', "read_overflow_mode = 'break', readonly = 1"],
  ]) {
    const session = new Session(folder + '/data', { connectionArgs: ['--config-file=' + config] });
    session.query('SET ' + profile);
    users[name] = { password, session, queue: Promise.resolve() };
  }
}

// chdb escapes a parameter itself, and over HTTP the client has done so.
const unescape = (text) => text.replace(/\\(.)/gs, (_, c) => ({ t: '\t', n: '\n', r: '\r' })[c] ?? c);

function failure(code, message) {
  return new Error(`Code: ${code}. DB::Exception: ${message}`);
}

async function answer(request) {
  const login = Buffer.from(request.headers.authorization?.slice('Basic '.length) ?? '', 'base64').toString() || 'default:';
  const name = login.slice(0, login.indexOf(':'));
  const user = users[name];
  if (user?.password !== login.slice(name.length + 1)) {
    throw failure(516, `${name}: Authentication failed: password is incorrect, or there is no user with such name. (AUTHENTICATION_FAILED)`);
  }
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const body = new Response(Buffer.concat(chunks), { headers: { 'content-type': request.headers['content-type'] ?? '' } });
  const isForm = request.headers['content-type']?.startsWith('multipart/form-data');
  const fields = [...new URL(request.url, 'http://host').searchParams, ...(isForm ? await body.formData() : [])];

  let query = isForm ? '' : await body.text();
  const params = {};
  const settings = [];
  for (const [field, value] of fields) {
    if (value.length > 128 * 1024) throw failure(1000, 'HTML Form Exception: Field value too long');
    if (field === 'query') query = value + query;
    else if (field.startsWith('param_')) params[field.slice('param_'.length)] = unescape(value);
    else settings.push(`${field} = '${value.replace(/['\\]/g, '\\$&')}'`);
  }
  const format = /\nFORMAT (\w+)$/.exec(query);
  if (format) query = query.slice(0, format.index);
  if (settings.length > 0) query += '\nSETTINGS ' + settings.join(', ');

  const result = user.queue.then(() => user.session.queryBindAsync(query, params, { format: format?.[1] ?? 'TabSeparated' }));
  user.queue = result.catch(() => {});
  return (await result).bytes();
}

const server = http.createServer({ requestTimeout: 0 }, (request, response) => {
  answer(request).then(
    (rows) => response.end(rows),
    (error) => {
      const text = error.message.slice(Math.max(error.message.indexOf('Code: '), 0));
      const code = /^Code: (\d+)/.exec(text)?.[1] ?? '0';
      response.writeHead({ 60: 404, 81: 404, 516: 403 }[code] ?? 500, { 'X-ClickHouse-Exception-Code': code }).end(text + '\n');
    },
  );
});
server.keepAliveTimeout = 0;
server.listen(0, '127.0.0.1', () => {
  startEngine(server.address().port);
  console.log(server.address().port);
});
process.stdin.resume().on('end', () => process.exit());
