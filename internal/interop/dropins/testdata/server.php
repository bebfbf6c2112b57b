<?php

// An MCP server that uses its session store as the PHP SDK does up to version 0.7. It queues each reply in
// the session and saves. Then it loads the session again, empties the queue and saves once more. A tool that
// asks the client gets a stream, which polls the session until another request has put the answer there.

declare(strict_types=1);

use Mcp\Server\Session\SessionStoreInterface;
use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use Psr\Http\Message\ServerRequestInterface;
use Symfony\Component\Uid\Uuid;

// As in a framework, any warning fails the request.
set_error_handler(fn (int $level, string $text) => error_reporting() & $level ? throw new ErrorException($text) : false, E_ALL & ~E_DEPRECATED);

require 'Nyholm/Psr7/autoload.php';
require 'Symfony/Component/Uid/autoload.php';
require __DIR__.'/sdk.php';
require __DIR__.'/mcpdiag.php';

const TTL = 3600;
const LARGE = 10_000;

function connect(string $address): Redis
{
    [$host, $port] = explode(':', $address);
    $redis = new Redis();
    $redis->connect($host, (int) $port);

    return $redis;
}

final class RedisStore implements SessionStoreInterface
{
    public function __construct(private Redis $primary, private ?Redis $replica)
    {
    }

    public function exists(Uuid $id): bool
    {
        return 1 === ($this->replica ?? $this->primary)->exists("session:$id");
    }

    public function read(Uuid $id): string|false
    {
        return ($this->replica ?? $this->primary)->get("session:$id");
    }

    public function write(Uuid $id, string $data): bool
    {
        try {
            $this->primary->setex("session:$id", TTL, $data);
        } catch (RedisException) {
            return false; // as the SDK's stores do
        }
        if (strlen($data) < LARGE) {
            $this->replicate();
        }

        return true;
    }

    public function destroy(Uuid $id): bool
    {
        $this->primary->del("session:$id");
        $this->replicate();

        return true;
    }

    public function gc(): array
    {
        return [];
    }

    /** The test's replica lags until somebody waits for it. */
    private function replicate(): void
    {
        if (null !== $this->replica) {
            $this->primary->wait(1, 0);
        }
    }
}

final class Server
{
    public ?Closure $stream = null;
    private Uuid $id;

    public function __construct(private SessionStoreInterface $store, private Redis $primary)
    {
    }

    public function __invoke(ServerRequestInterface $request): Response
    {
        if ('/mcp' !== $request->getUri()->getPath() || !in_array($request->getMethod(), ['POST', 'DELETE'], true)) {
            return new Response(405);
        }
        $message = json_decode($request->getBody()->getContents(), true) ?? [];
        $header = $request->getHeaderLine('Mcp-Session-Id');
        if ('initialize' === ($message['method'] ?? null)) {
            $this->id = Uuid::v4();
        } elseif (!Uuid::isValid($header)) {
            return self::refuse(400, 'A valid session id is REQUIRED for non-initialize requests.');
        } elseif (!$this->store->exists($this->id = Uuid::fromString($header))) {
            return self::refuse(404, 'Session not found or has expired.');
        } elseif ('DELETE' === $request->getMethod()) {
            $this->store->destroy($this->id);

            return new Response(200);
        }

        $session = $this->load();
        $this->dispatch($message, $session);
        $this->save($session);

        $headers = ['Mcp-Session-Id' => (string) $this->id];
        if (null !== $this->stream) {
            return new Response(200, $headers + ['Content-Type' => 'text/event-stream']);
        }
        $queue = $this->takeQueue();

        return [] === $queue
            ? new Response(202)
            : new Response(200, $headers + ['Content-Type' => 'application/json'], 1 === count($queue) ? $queue[0] : '['.implode(',', $queue).']');
    }

    private function dispatch(array $message, array &$session): void
    {
        if (!isset($message['id'])) {
            return;
        }
        if (!isset($message['method'])) {
            $session['answer'] = $message['result'];

            return;
        }
        if ('ask' === ($message['params']['name'] ?? null)) {
            $session['queue'][] = self::encode(['id' => 'question', 'method' => 'elicitation/create']);
            $this->stream = fn () => $this->awaitAnswer($message['id']);

            return;
        }
        $result = match ($message['method']) {
            'initialize' => ['protocolVersion' => '2025-06-18', 'capabilities' => ['tools' => (object) []], 'serverInfo' => ['name' => 'php', 'version' => '1']],
            'tools/list' => ['tools' => [['name' => 'add', 'description' => str_repeat('x', LARGE), 'inputSchema' => ['type' => 'object']]]],
            'tools/call' => self::text($this->call($message['params']['name'], $message['params']['arguments'] ?? [], $session)),
            default => (object) [],
        };
        $session['queue'][] = self::encode(['id' => $message['id'], 'result' => $result]);
    }

    private function call(string $tool, array $arguments, array &$session): string
    {
        switch ($tool) {
            case 'hold':
                $this->primary->rPush('entered', '');
                $this->primary->blPop(['gate'], 50);
                // no break
            case 'add':
                usleep(2000);
                $session['note'] = 'private-value';
                $session['items'][] = bin2hex(random_bytes(4));

                return (string) count($session['items']);
            case 'peek':
                return false === $this->store->read(Uuid::fromString($arguments['session'])) ? 'missing' : 'found';
            case 'restore':
                $old = $this->store->read($this->id);
                $this->store->write($this->id, '{}');
                $this->primary->set("session:$this->id", $old);

                return $this->store->read($this->id) === $old ? 'restored' : 'hidden';
            case 'chatter':
                for ($i = 0; $i < 200; ++$i) {
                    100 === $i ? $this->call('restore', [], $session) : $this->store->exists($this->id);
                }

                return 'done';
            case 'shuffle':
                return $this->shuffle($arguments['seed']);
            case 'exit':
                http_response_code(500);
                exit;
            case 'exhaust':
                ini_set('memory_limit', '16M');

                return str_repeat('x', 1 << 30);
            default:
                throw new RuntimeException("private-value in session:$this->id");
        }
    }

    private function shuffle(int $seed): string
    {
        mt_srand($seed);
        $key = "session:$this->id";
        for ($step = 0; $step < 60; ++$step) {
            $value = str_repeat((string) mt_rand(0, 2), LARGE);
            $agrees = match (mt_rand(0, getenv('REPLICA') ? 5 : 7)) {
                0, 1 => $this->store->read($this->id) === $this->primary->get($key),
                2 => $this->store->exists($this->id) === (1 === $this->primary->exists($key)),
                3, 4 => $this->store->write($this->id, $value),
                5 => $this->store->destroy($this->id),
                6 => $this->primary->set($key, $value),
                7 => false !== $this->primary->del($key),
            };
            if (!$agrees) {
                return "differs at step $step";
            }
        }

        return 'agreed';
    }

    private function awaitAnswer(string|int $requestId): void
    {
        do {
            array_map(self::emit(...), $this->takeQueue());
            usleep(1000);
            $session = $this->load();
        } while (!isset($session['answer']));
        self::emit(self::encode(['id' => $requestId, 'result' => self::text($session['answer']['action'])]));
    }

    private function takeQueue(): array
    {
        $session = $this->load();
        $this->save(array_replace($session, ['queue' => []]));

        return $session['queue'];
    }

    private function load(): array
    {
        return json_decode($this->store->read($this->id) ?: '{"queue":[]}', true);
    }

    private function save(array $session): void
    {
        $this->store->write($this->id, json_encode($session));
    }

    private static function emit(string $message): void
    {
        echo "data: $message\n\n";
        flush();
    }

    private static function text(string $text): array
    {
        return ['content' => [['type' => 'text', 'text' => $text]]];
    }

    private static function encode(array $message): string
    {
        return json_encode(['jsonrpc' => '2.0'] + $message);
    }

    private static function refuse(int $status, string $text): Response
    {
        return new Response($status, ['Content-Type' => 'application/json'], self::encode(['id' => '', 'error' => ['code' => -32600, 'message' => $text]]));
    }
}

$primary = connect(getenv('PRIMARY'));
$store = new RedisStore($primary, getenv('REPLICA') ? connect(getenv('REPLICA')) : null);
$diag = new McpDiag\Observer(lock: getenv('LOCK') ? new McpDiag\RedisLock($primary, ...json_decode(getenv('LOCK'), true)) : null);
$server = new Server($diag->wrap($store, ttl: TTL, readYourWrites: (bool) getenv('BUFFER')), $primary);

$request = new ServerRequest($_SERVER['REQUEST_METHOD'], $_SERVER['REQUEST_URI'], getallheaders(), fopen('php://input', 'r'));
$response = $diag->handle($request, $server);

ini_set('default_mimetype', '');
http_response_code($response->getStatusCode());
foreach (array_keys($response->getHeaders()) as $name) {
    header("$name: ".$response->getHeaderLine($name));
}
echo $response->getBody();
if (null !== $server->stream) {
    ($server->stream)();
}
