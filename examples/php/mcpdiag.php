<?php

/*
 * mcpdiag for servers on the official PHP MCP SDK. It needs PHP 8.1, and nothing that the SDK does not.
 *
 *     require __DIR__.'/mcpdiag.php';
 *
 *     $diag = new McpDiag\Observer();
 *     $server = Mcp\Server::builder()->setSession($diag->wrap($store, ttl: 3600))->build();
 *     $response = $diag->handle($request, fn ($request) => $server->run(new StreamableHttpTransport($request)));
 *
 * That only observes. The options are in docs/other-languages.md of the mcpdiag repository.
 */

declare(strict_types=1);

namespace McpDiag;

use Http\Discovery\Psr17FactoryDiscovery;
use Mcp\Server\Session\SessionStoreInterface;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Message\StreamInterface;
use Symfony\Component\Uid\Uuid;

/** Records what each request does to its session store. It serves one request at a time. */
final class Observer
{
    private ?Exchange $current = null;
    private int $stores = 0;

    /**
     * @param ?RedisLock $lock      lets one request of a session use the store at a time
     * @param ?string    $collector where `mcpdiag collect` listens; the default is MCPDIAG_COLLECTOR
     */
    public function __construct(private readonly ?RedisLock $lock = null, private readonly ?string $collector = null)
    {
    }

    /**
     * Returns the store to give to the SDK.
     *
     * @param ?int $ttl            the seconds for which $store keeps a session, which tells expiry from eviction
     * @param bool $readYourWrites keeps a lagging replica from undoing a request's own write
     */
    public function wrap(SessionStoreInterface $store, ?int $ttl = null, bool $readYourWrites = false): SessionStoreInterface
    {
        return new Store($store, fn () => $this->current, $this->stores++, $ttl, $readYourWrites);
    }

    /**
     * Serves a request with $next, and returns the response with the diagnostic headers.
     *
     * @param callable(ServerRequestInterface): ResponseInterface $next
     */
    public function handle(ServerRequestInterface $request, callable $next): ResponseInterface
    {
        $this->current?->finish();
        $exchange = $this->current = new Exchange($request, $this->lock, $this->collector ?? setting('MCPDIAG_COLLECTOR'));
        try {
            return $exchange->serve($next);
        } finally {
            // The SDK runs a stream later, while the response is sent.
            if (!$exchange->streaming) {
                $exchange->finish();
                $this->current = null;
            }
        }
    }
}

/** A lock for each session, which holds across workers and hosts. */
final class RedisLock
{
    /**
     * @param \Redis|\RedisCluster $redis a connection to the primary
     * @param float                $wait  the seconds that a request waits before it gets a 503
     * @param float                $lease the seconds after which a holder that does not use the store loses the lock
     */
    public function __construct(
        public readonly \Redis|\RedisCluster $redis,
        public readonly float $wait = 10,
        public readonly float $lease = 30,
    ) {
        if ($wait < 0 || $lease < 0.001) {
            throw new \InvalidArgumentException('mcpdiag: the lock needs a wait of 0 or more, and a lease of at least 0.001 seconds');
        }
    }
}

/** The request could not take or keep its session's lock. Observer::handle turns this into a 503. */
final class LockError extends \RuntimeException
{
}

// Everything below is internal.

function setting(string $name): string
{
    return (string) ($_SERVER[$name] ?? $_ENV[$name] ?? getenv($name));
}

/** Returns nanoseconds since the Unix epoch. */
function now(): int
{
    return (int) (microtime(true) * 1e6) * 1000;
}

/** Returns seconds on a clock that never steps. */
function monotonic(): float
{
    return hrtime(true) / 1e9;
}

function pseudonym(string $id): ?string
{
    return '' === $id ? null : substr(hash('sha256', $id), 0, 16);
}

/** Returns the id as the SDK passes it to the store, or '' if it is no UUID. */
function canonicalId(string $header): string
{
    try {
        return Uuid::fromString($header)->toRfc4122();
    } catch (\InvalidArgumentException) {
        return '';
    }
}

/** Runs work of the observer's own. Neither a failure nor a warning reaches the program. */
function quietly(callable $work): mixed
{
    set_error_handler(static fn () => true);
    try {
        return $work();
    } catch (\Throwable) {
        return null;
    } finally {
        restore_error_handler();
    }
}

/** One call to a store. */
final class Call
{
    public int $start = 0;
    public int $end = 0;
    public ?int $seq = null;
    public ?int $size = null;
    public ?string $fingerprint = null;
    public ?int $ttlMs = null;
    public ?int $waitMs = null;
    public ?string $error = null;
    public bool $miss = false;
    public bool $buffered = false;
    /** 'stale' or 'changed', for a read that did not return the request's own write. */
    public ?string $surprise = null;

    public function __construct(public readonly string $op, public readonly string $key, public readonly int $store)
    {
    }

    public function mutates(): bool
    {
        return 'write' === $this->op || 'delete' === $this->op;
    }
}

/** What a key holds. The raw key seeds the fingerprint, so a reader of spans cannot test guesses at the value. */
final class Content
{
    /** Null for a key that is absent. */
    public readonly ?string $fingerprint;

    public function __construct(string $key, public readonly string|false $value)
    {
        $this->fingerprint = false === $value ? null : substr(hash_hmac('sha256', hash('xxh128', $value, true), $key), 0, 16);
    }

    public function is(?self $other): bool
    {
        return null !== $other && $this->value === $other->value;
    }
}

/** What one request knows of one key. */
final class Knowledge
{
    private const MAX_SEEN = 16;

    /** The request's last write or delete, if the store acknowledged it. */
    public ?Content $written = null;
    /** What the request last read or wrote. */
    public ?Content $last = null;
    /** The lease's term at that time. */
    public int $term = 0;
    /** The buffer looks after $written until this time. */
    public float $bufferedUntil = 0;
    /** The store has yet to catch up with the request's writes. */
    public bool $lagging = false;
    /** @var list<?string> the fingerprints that the request has read or written, oldest first */
    public array $seen = [];
    /** @var list<?string> those from before its last write */
    public array $replaced = [];

    public function remember(Content $content): void
    {
        if (!\in_array($content->fingerprint, $this->seen, true)) {
            $this->seen = [...\array_slice($this->seen, 1 - self::MAX_SEEN), $content->fingerprint];
        }
    }

    public function predatesWrite(Content $content): bool
    {
        return !$content->is($this->written) && \in_array($content->fingerprint, $this->replaced, true);
    }

    /** If the key has held the written value before, seeing it does not show that the store has caught up. */
    public function writeRecurs(): bool
    {
        return \in_array($this->written?->fingerprint, $this->replaced, true);
    }

    public function buffers(): bool
    {
        return null !== $this->written && monotonic() < $this->bufferedUntil;
    }
}

/**
 * The session store that the SDK sees.
 *
 * An old value after a write means either that a replica lags, or that another request has put the value
 * back. So the buffer reads each write back at once, and overrules the store only if that check has failed.
 */
final class Store implements SessionStoreInterface
{
    private const BUFFER_SECONDS = 1;
    /** Another writer's value stays when it is asked for again. A slow replica's is one of several. */
    private const MAX_REREADS = 8;

    /** @param \Closure(): ?Exchange $exchange */
    public function __construct(
        private readonly SessionStoreInterface $inner,
        private readonly \Closure $exchange,
        private readonly int $number,
        private readonly ?int $ttl,
        private readonly bool $readYourWrites,
    ) {
    }

    public function exists(Uuid $id): bool
    {
        return $this->inRequest('exists', $id, fn () => $this->inner->exists($id), $this->lookUp(...));
    }

    public function read(Uuid $id): string|false
    {
        return $this->inRequest('read', $id, fn () => $this->inner->read($id), $this->load(...));
    }

    public function write(Uuid $id, string $data): bool
    {
        return $this->inRequest('write', $id, fn () => $this->inner->write($id, $data), $this->save(...), $data);
    }

    public function destroy(Uuid $id): bool
    {
        return $this->inRequest('delete', $id, fn () => $this->inner->destroy($id), $this->save(...), false);
    }

    public function gc(): array
    {
        return $this->inner->gc();
    }

    /** Runs $observed under the session's lock. Outside a request, only $plain runs. */
    private function inRequest(string $op, Uuid $id, \Closure $plain, \Closure $observed, string|false ...$data): string|bool
    {
        $exchange = ($this->exchange)();
        if (null === $exchange) {
            return $plain();
        }
        $call = new Call($op, $id->toRfc4122(), $this->number);

        return $exchange->locked($call, fn () => $observed($exchange, $call, $exchange->knowledge($call), $id, $plain, ...$data));
    }

    private function lookUp(Exchange $exchange, Call $call, Knowledge $known, Uuid $id, \Closure $exists): bool
    {
        return $exchange->record($call, function () use ($call, $known, $id, $exists): bool {
            $found = $exists();
            // Only the value shows whether a surprising answer is old or new.
            $surprising = $known->buffers() && $found !== (false !== $known->written->value);
            $stored = $surprising ? $this->peek($id) : null;
            if (null !== $stored) {
                $found = false !== $this->resolve($call, $known, $id, $stored)->value;
            }
            $call->miss = !$found;

            return $found;
        });
    }

    private function load(Exchange $exchange, Call $call, Knowledge $known, Uuid $id, \Closure $read): string|false
    {
        return $exchange->record($call, function () use ($exchange, $call, $known, $id, $read): string|false {
            $content = $this->resolve($call, $known, $id, new Content($call->key, $read()));
            $call->miss = false === $content->value;
            if (!$call->miss) {
                [$call->size, $call->fingerprint] = [\strlen($content->value), $content->fingerprint];
                if (null !== $known->written && !$content->is($known->written)) {
                    $call->surprise = $known->predatesWrite($content) ? 'stale' : 'changed';
                }
            }
            $known->remember($content);
            [$known->last, $known->term] = [$content, $exchange->term()];

            return $content->value;
        });
    }

    /** Returns what a read should answer, given what the store did. */
    private function resolve(Call $call, Knowledge $known, Uuid $id, Content $stored): Content
    {
        if (!$known->buffers()) {
            return $stored;
        }
        if ($known->lagging && $known->predatesWrite($stored)) {
            $call->buffered = true;

            return $known->written;
        }
        for ($i = 0; $i < self::MAX_REREADS && $known->predatesWrite($stored); ++$i) {
            $again = $this->peek($id);
            if (null === $again) {
                break;
            }
            $stored = $again;
        }
        $call->buffered = $stored->is($known->written);
        $known->lagging = $known->lagging && $call->buffered && $known->writeRecurs();
        if (!$call->buffered) {
            $known->bufferedUntil = 0;
        }

        return $stored;
    }

    private function save(Exchange $exchange, Call $call, Knowledge $known, Uuid $id, \Closure $write, string|false $data): bool
    {
        $content = new Content($call->key, $data);
        if (false !== $data) {
            if ($this->overtaken($exchange, $known, $id)) {
                // A stream that polls saves what it loaded, which would only undo the other request's save.
                if ($content->is($known->last)) {
                    return true;
                }
                $exchange->refuseLateSave();
            }
            [$call->size, $call->fingerprint] = [\strlen($data), $content->fingerprint];
            $call->ttlMs = $this->ttl ? $this->ttl * 1000 : null;
        }
        // A request that has not read the key could not tell an old value when it met one.
        $old = $this->readYourWrites && [] === $known->seen ? $this->peek($id) : null;
        if (null !== $old) {
            $known->remember($old);
        }

        $known->written = null;
        $saved = $exchange->record($call, function () use ($call, $write): bool {
            $saved = $write();
            $call->error = $saved ? null : 'refused';

            return $saved;
        });
        if (!$saved) {
            return false;
        }
        $known->replaced = $known->seen;
        $known->remember($content);
        [$known->written, $known->last, $known->term] = [$content, $content, $exchange->term()];
        if ($this->readYourWrites) {
            $known->bufferedUntil = monotonic() + self::BUFFER_SECONDS;
            $back = $this->peek($id);
            $known->lagging = (null !== $back && $known->predatesWrite($back)) || ($known->lagging && $known->writeRecurs());
        }

        return true;
    }

    /** Reports whether another request changed the key while this one was without the lock. */
    private function overtaken(Exchange $exchange, Knowledge $known, Uuid $id): bool
    {
        return null !== $known->last && $known->term !== $exchange->term() && $this->inner->read($id) !== $known->last->value;
    }

    /** Reads a key and leaves no record. It returns null if the store failed. */
    private function peek(Uuid $id): ?Content
    {
        return quietly(fn () => new Content($id->toRfc4122(), $this->inner->read($id)));
    }
}

/** One request's claim on its session's lock. */
final class Lease
{
    private const BUSY = 0;
    private const TAKEN = 1;
    private const RENEWED = 2;
    private const TAKE = <<<'LUA'
        local holder = redis.call('GET', KEYS[1])
        if holder and holder ~= ARGV[1] then return 0 end
        redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
        return holder and 2 or 1
        LUA;
    private const RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

    /** Counts the times that the lock was taken. Within one term, nobody else has had it. */
    public int $term = 0;
    private readonly string $key;
    private readonly string $token;
    private bool $claimed = false;
    private float $renewAt = 0;

    public function __construct(private readonly RedisLock $lock, string $session)
    {
        $this->key = 'mcpdiag:lock:'.hash('sha256', $session);
        $this->token = bin2hex(random_bytes(16));
    }

    /** Takes or renews the lock, and returns the seconds that it waited for another holder. */
    public function hold(): float
    {
        $start = $attempt = monotonic();
        if ($start < $this->renewAt) {
            return 0;
        }
        $this->claimed = true; // an attempt whose answer is lost may still have taken the lock
        while (self::BUSY === ($state = $this->run(self::TAKE))) {
            if (monotonic() - $start >= $this->lock->wait) {
                throw new LockError('Another request of this session is still running');
            }
            usleep(random_int(1000, 5000));
            $attempt = monotonic();
        }
        if (self::TAKEN === $state) {
            ++$this->term;
        } elseif (self::RENEWED !== $state) {
            throw new LockError('The session lock is unavailable');
        }
        $this->renewAt = $attempt + $this->lock->lease / 10;

        return $attempt - $start;
    }

    public function release(): void
    {
        if ($this->claimed) {
            [$this->claimed, $this->renewAt] = [false, 0];
            $this->run(self::RELEASE); // if this fails, the lease runs out
        }
    }

    private function run(string $script): mixed
    {
        return quietly(fn () => $this->lock->redis->eval($script, [$this->key, $this->token, (int) ($this->lock->lease * 1000)], 1));
    }
}

/** One HTTP request and its response. */
final class Exchange
{
    private const MAX_KEYS = 256;

    /** @var ?\WeakMap<self, true> the exchanges to finish after exit() or a fatal error, which skip `finally` */
    private static ?\WeakMap $open = null;

    public bool $streaming = false;
    private readonly Body $body;
    private readonly Instance $instance;
    private readonly ?Trace $trace;
    private readonly ?Lease $lease;
    /** The id that the client sent or was issued, and the same as the store gets it. */
    private string $session;
    private string $sessionKey;
    private ?LockError $refusal = null;
    private float $waited = 0;
    /** @var list<Call> the calls for the header */
    private array $calls = [];
    /** @var array<string, Knowledge> */
    private array $knowledge = [];
    /** The response's part of the span. It stays like this if no response comes. */
    private array $result = ['http.response.status_code' => 500, 'mcpdiag.outcome' => 'error', 'mcpdiag.reason' => 'panic', 'error.type' => 'panic'];

    public function __construct(private readonly ServerRequestInterface $request, ?RedisLock $lock, string $collector)
    {
        $this->setSession($request->getHeaderLine('Mcp-Session-Id'));
        $this->body = new Body($request->getBody());
        $this->instance = new Instance();
        $this->lease = null !== $lock && '' !== $this->sessionKey ? new Lease($lock, $this->sessionKey) : null;
        $this->trace = '' !== $collector && $this->isMcp()
            ? new Trace(new Exporter($collector), $this->instance, $this->body->traceparent ?? $request->getHeaderLine('traceparent'))
            : null;

        if (null === self::$open) {
            self::$open = new \WeakMap();
            register_shutdown_function(static function (): void {
                foreach (self::$open as $exchange => $_) {
                    $exchange->finish();
                }
            });
        }
        self::$open[$this] = true;
    }

    public function __destruct()
    {
        $this->finish();
    }

    public function serve(callable $next): ResponseInterface
    {
        try {
            $response = $next($this->request);
        } catch (\Throwable $error) {
            if (null === $this->refusal) {
                throw $error;
            }
        } finally {
            $this->lease?->release();
        }
        // Some versions of the SDK catch what the store throws, and answer in their own way.
        $response = null === $this->refusal ? $response : $this->unavailable($this->refusal);

        if ('' === $this->session || 'initialize' === $this->body->method) {
            $this->setSession($response->getHeaderLine('Mcp-Session-Id'));
        }
        $this->streaming = str_starts_with(strtolower($response->getHeaderLine('Content-Type')), 'text/event-stream');
        if (null !== $this->trace) {
            $this->result = Outcome::of($this->request, $this->body, $response, $this->streaming);
            $this->trace->touch();
        }

        return $this->withHeaders($response);
    }

    /** Frees the lock and sends the spans. A second call does nothing. */
    public function finish(): void
    {
        $this->lease?->release();
        $this->trace?->end($this->describe());
    }

    /**
     * Runs $work under the lock, if the call is on the request's own session.
     *
     * The lock is taken at the first call, so a request that the SDK turns away never waits. It is kept
     * until the response is ready, since the SDK saves twice. A stream takes it for one call at a time,
     * because the client's answer comes in another request that needs the lock too.
     */
    public function locked(Call $call, \Closure $work): string|bool
    {
        if (null === $this->lease || $call->key !== $this->sessionKey) {
            return $work();
        }
        if (null !== $this->refusal) {
            throw $this->refusal;
        }
        try {
            $this->waited += $this->lease->hold();
        } catch (LockError $error) {
            // A stream has sent its status already, and goes on without the lock.
            if (!$this->streaming) {
                throw $this->refusal = $error;
            }
        }
        if ('read' === $call->op && $this->waited > 0) {
            [$call->waitMs, $this->waited] = [(int) ceil($this->waited * 1000), 0];
        }
        try {
            return $work();
        } finally {
            if ($this->streaming) {
                $this->lease->release();
            }
        }
    }

    public function term(): int
    {
        return $this->lease?->term ?? 0;
    }

    public function refuseLateSave(): void
    {
        if (!$this->streaming) {
            throw $this->refusal = new LockError('The request outlasted its session lock, and its changes to the session were not saved');
        }
    }

    public function knowledge(Call $call): Knowledge
    {
        $name = "$call->store $call->key";
        if (!isset($this->knowledge[$name]) && \count($this->knowledge) >= self::MAX_KEYS && $call->key !== $this->sessionKey) {
            return new Knowledge();
        }

        return $this->knowledge[$name] ??= new Knowledge();
    }

    /** Times $work, which makes the call and describes its result. */
    public function record(Call $call, \Closure $work): string|bool
    {
        $call->seq = null === $this->trace ? null : $this->instance->next();
        $call->start = now();
        try {
            return $work();
        } catch (\Throwable $error) {
            // The text may quote the key, and the name of an anonymous class holds a path.
            $call->error = get_debug_type($error);
            throw $error;
        } finally {
            $call->end = now();
            if (!$this->streaming) {
                $this->calls[] = $call;
            }
            $this->trace?->add($call, pseudonym($this->session));
        }
    }

    private function setSession(string $id): void
    {
        [$this->session, $this->sessionKey] = [$id, canonicalId($id)];
    }

    private function isMcp(): bool
    {
        return match ($this->request->getMethod()) {
            'POST' => $this->body->isJsonRpc || '' !== $this->session,
            'GET', 'DELETE' => '' !== $this->session,
            default => false,
        };
    }

    private function withHeaders(ResponseInterface $response): ResponseInterface
    {
        $token = setting('MCPDIAG_TOKEN');
        $operator = '' !== $token && hash_equals($token, $this->request->getHeaderLine('X-Mcp-Diag-Token'));
        if (!$operator && !$this->isMcp()) {
            return $response;
        }
        $visible = array_values(array_filter($this->calls, fn (Call $call) => $operator || $call->key === $this->sessionKey));
        if ([] !== $visible) {
            $response = $response->withHeader('X-Mcp-Diag', Header::line($visible, $this->sessionKey));
        }

        return null === $this->instance->id ? $response : $response->withHeader('X-Mcp-Diag-Instance', $this->instance->id);
    }

    private function unavailable(LockError $error): ResponseInterface
    {
        $message = ['jsonrpc' => '2.0', 'id' => $this->body->id, 'error' => ['code' => -32603, 'message' => $error->getMessage()]];
        $body = Psr17FactoryDiscovery::findStreamFactory()->createStream(json_encode($message, \JSON_PARTIAL_OUTPUT_ON_ERROR));

        return Psr17FactoryDiscovery::findResponseFactory()->createResponse(503)->withHeader('Content-Type', 'application/json')->withBody($body);
    }

    /** Returns the attributes of the request's span. */
    private function describe(): array
    {
        return $this->result + [
            'mcp.method.name' => $this->body->method,
            'jsonrpc.request.id' => null === $this->body->id ? null : (string) $this->body->id,
            'gen_ai.tool.name' => $this->body->tool,
            'http.request.method' => $this->request->getMethod(),
            'mcp.session.id' => pseudonym($this->session),
        ];
    }
}

/** What matters in a body of JSON-RPC. A batch is described by its first call. */
final class Body
{
    private const MAX_BYTES = 1 << 20;

    /** The start of the text, or null if the body could not be read without consuming it. */
    public ?string $head = null;
    public bool $isJson = false;
    public bool $isJsonRpc = false;
    public ?string $method = null;
    public string|int|float|null $id = null;
    public ?string $tool = null;
    public ?string $traceparent = null;
    /** @var list<string> the ids of the requests */
    public array $calls = [];
    /** @var list<string> the ids of the responses */
    public array $answers = [];
    public ?int $errorCode = null;
    public bool $toolFailed = false;

    public function __construct(StreamInterface $stream)
    {
        $text = quietly(fn () => self::peek($stream));
        if (null === $text) {
            return;
        }
        $this->head = substr($text, 0, 1024);
        $json = json_decode($text, true);
        $this->isJson = \is_array($json);
        foreach ($this->isJson && array_is_list($json) ? $json : [$json] as $message) {
            if (\is_array($message) && isset($message['jsonrpc'])) {
                $this->note($message);
            }
        }
    }

    private static function peek(StreamInterface $stream): ?string
    {
        if (!$stream->isSeekable() || $stream->getSize() > self::MAX_BYTES) {
            return null;
        }
        $position = $stream->tell();
        try {
            $stream->rewind();
            $text = '';
            do {
                $text .= $chunk = $stream->read(1 << 16);
            } while ('' !== $chunk && \strlen($text) <= self::MAX_BYTES);

            return '' === $chunk ? $text : null;
        } finally {
            $stream->seek($position);
        }
    }

    private function note(array $message): void
    {
        $this->isJsonRpc = true;
        $text = static fn (mixed $value) => \is_string($value) ? $value : null;
        $id = $message['id'] ?? null;
        $id = \is_string($id) || \is_int($id) || \is_float($id) ? $id : null;
        $method = $text($message['method'] ?? null);
        if (null === $method) {
            // The SDK gives '' as the id of an error that answers no request.
            if (null !== $id && ('' !== $id || !isset($message['error']))) {
                $this->answers[] = (string) $id;
            }
            if (isset($message['error'])) {
                $this->errorCode ??= (int) filter_var($message['error']['code'] ?? 0, \FILTER_VALIDATE_INT);
            }
            $this->toolFailed = $this->toolFailed || true === ($message['result']['isError'] ?? null);

            return;
        }
        if (null === $this->method || (null === $this->id && null !== $id)) {
            [$this->method, $this->id] = [$method, $id];
            $this->tool = 'tools/call' === $method ? $text($message['params']['name'] ?? null) : null;
            $this->traceparent = $text($message['params']['_meta']['traceparent'] ?? null);
        }
        if (null !== $id) {
            $this->calls[] = (string) $id;
        }
    }
}

/** Judges a response, as docs/spans.md describes. */
final class Outcome
{
    private const METHOD_NOT_FOUND = -32601;

    /** Returns the response's part of the request's span. */
    public static function of(ServerRequestInterface $request, Body $asked, ResponseInterface $response, bool $streaming): array
    {
        $status = $response->getStatusCode();
        $reply = $streaming || $response->hasHeader('Content-Encoding') ? null : new Body($response->getBody());
        [$outcome, $reason] = match (true) {
            $status >= 400 => self::ofRefusal($request, $asked, $status, $reply),
            'POST' !== $request->getMethod() => ['ok', null],
            $status >= 300 => ['error', null],
            null === $reply?->head || !$asked->isJsonRpc => [null, 'unseen'],
            default => self::ofSuccess($asked, $reply),
        };
        $code = null === $reply?->errorCode ? null : (string) $reply->errorCode;

        return [
            'http.response.status_code' => $status,
            'http.response.body.size' => $streaming ? null : quietly(fn () => $response->getBody()->getSize()),
            'mcpdiag.content_type' => $response->getHeaderLine('Content-Type'),
            'mcpdiag.outcome' => $outcome,
            'mcpdiag.reason' => $reason,
            'rpc.response.status_code' => $code,
            'error.type' => match ($outcome) {
                null, 'ok' => 'tool-error' === $reason ? 'tool_error' : null,
                'dropped', 'misrouted' => $outcome,
                default => 'not-json' === $reason ? $reason : $code ?? (string) $status,
            },
        ];
    }

    private static function ofRefusal(ServerRequestInterface $request, Body $asked, int $status, ?Body $reply): array
    {
        $hasSession = $request->hasHeader('Mcp-Session-Id');

        return match (true) {
            405 === $status && 'POST' !== $request->getMethod() => ['ok', 'unsupported'],
            self::METHOD_NOT_FOUND === $reply?->errorCode,
            'server/discover' === $asked->method && !$hasSession && \in_array($status, [400, 404], true) => ['error', 'unsupported'],
            $hasSession && false !== stripos($reply?->head ?? '', 'session not found') => ['session-not-found', null],
            !$hasSession && false !== stripos($reply?->head ?? '', 'session id is required') => ['error', 'session-required'],
            default => ['error', null],
        };
    }

    private static function ofSuccess(Body $asked, Body $reply): array
    {
        // A server may refuse a client's answer under that answer's id.
        $expected = null === $reply->errorCode ? $asked->calls : [...$asked->calls, ...$asked->answers];

        return match (true) {
            [] !== array_diff($reply->answers, $expected) => ['misrouted', null],
            null !== $reply->errorCode => ['error', self::METHOD_NOT_FOUND === $reply->errorCode ? 'unsupported' : null],
            [] === array_diff($asked->calls, $reply->answers) => ['ok', $reply->toolFailed ? 'tool-error' : null],
            '' !== $reply->head && !$reply->isJson => ['error', 'not-json'],
            default => ['dropped', null],
        };
    }
}

/** Writes the value of X-Mcp-Diag, as docs/header.md describes. */
final class Header
{
    private const MAX_BYTES = 1000;
    private const MAX_ENTRIES = 64;

    /** @param non-empty-list<Call> $calls */
    public static function line(array $calls, string $sessionKey): string
    {
        $ranked = self::byImportance($calls);
        for ($count = self::MAX_ENTRIES;; --$count) {
            $kept = \array_slice($ranked, 0, $count);
            sort($kept);
            $line = self::join($calls, $kept, $sessionKey);
            if (\strlen($line) <= self::MAX_BYTES) {
                return $line;
            }
        }
    }

    /** Returns the calls' positions: the last, the suspicious ones with the write and read before each, then both ends. */
    private static function byImportance(array $calls): array
    {
        $last = \count($calls) - 1;
        $ranked = [$last];
        $lastRead = $evidence = [];
        foreach ($calls as $i => $call) {
            $key = "$call->store $call->key";
            if ($call->mutates()) {
                $evidence[$key] = [$i, $lastRead[$key] ?? $i];
            } elseif ('read' === $call->op) {
                $lastRead[$key] = $i;
            }
            if (null !== $call->error || null !== $call->surprise) {
                array_push($ranked, $i, ...($evidence[$key] ?? []));
            }
        }
        for ($i = 0; $i <= min($last, self::MAX_ENTRIES); ++$i) {
            array_push($ranked, $i, $last - $i);
        }

        return array_unique($ranked);
    }

    private static function join(array $calls, array $kept, string $sessionKey): string
    {
        $entries = $aliases = [];
        $next = $others = 0;
        foreach ($kept as $i) {
            $call = $calls[$i];
            $isSession = $call->key === $sessionKey && !\in_array('id', $aliases, true);
            $alias = $aliases["$call->store $call->key"] ??= $isSession ? 'id' : 'k'.++$others;
            $flags = array_filter([
                $call->buffered ? 'buf' : null,
                $call->miss ? 'miss' : null,
                null !== $call->error ? 'err' : null,
                $call->surprise,
                null !== $call->waitMs ? "wait:{$call->waitMs}ms" : null,
            ]);
            $entries[] = ($i > $next ? '+'.($i - $next).'-more ' : '')
                ."$call->op($alias)"
                .(null !== $call->size ? "={$call->size}B" : '')
                .([] !== $flags ? '['.implode(',', $flags).']' : '');
            $next = $i + 1;
        }

        return implode(' ', $entries);
    }
}

/**
 * The id and the counter that a host's workers share.
 *
 * PHP forgets everything after a request, so they live in a small file in the temporary directory.
 */
final class Instance
{
    private const LOCK_ATTEMPTS = 50;

    public ?string $id = null;
    /** @var resource|null */
    private $file;

    public function __construct()
    {
        quietly(function (): void {
            $path = sys_get_temp_dir().'/mcpdiag-'.pseudonym(gethostname().\PHP_SAPI.__FILE__);
            if (is_link($path)) {
                return;
            }
            $this->file = fopen($path, 'c+e') ?: null;
            stream_set_read_buffer($this->file, 0);
            $this->id = $this->read()[0] ?? null;
            if (null === $this->id && null !== $this->advance(0)) {
                chmod($path, 0600);
            }
        });
    }

    /** Returns the next sequence number, or null if the file is out of reach. */
    public function next(): ?int
    {
        return quietly(fn () => $this->advance(1));
    }

    private function advance(int $step): ?int
    {
        for ($attempt = 1; !flock($this->file, \LOCK_EX | \LOCK_NB, $busy); ++$attempt) {
            if (!$busy || self::LOCK_ATTEMPTS === $attempt) {
                return $this->file = null; // a stuck holder costs this request only one wait
            }
            usleep(100);
        }
        try {
            [$id, $seq] = $this->read() ?? [bin2hex(random_bytes(4)), 0];
            rewind($this->file);
            if (!fwrite($this->file, sprintf("%s %019d\n", $id, $seq + $step))) {
                return null;
            }
            $this->id = $id;

            return $seq + $step;
        } finally {
            flock($this->file, \LOCK_UN);
        }
    }

    /** @return ?array{string, int} */
    private function read(): ?array
    {
        rewind($this->file);

        return preg_match('/^([0-9a-f]{8}) (\d{19})\n/', fread($this->file, 64), $match) ? [$match[1], (int) $match[2]] : null;
    }
}

/** The spans of one request, in OTLP's JSON. */
final class Trace
{
    private const SERVER = 2;
    private const CLIENT = 3;
    private const STATUS_ERROR = 2;
    /** This many fit in a socket's buffer. */
    private const BATCH = 12;

    private readonly string $traceId;
    private readonly string $spanId;
    private readonly string $parentId;
    private readonly ?int $seq;
    private readonly int $start;
    private ?int $end = null;
    private array $spans = [];
    private bool $ended = false;

    public function __construct(private readonly Exporter $exporter, private readonly Instance $instance, string $traceparent)
    {
        $joins = preg_match('/^00-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-/', $traceparent, $match);
        [$this->traceId, $this->parentId] = $joins ? [$match[1], $match[2]] : [bin2hex(random_bytes(16)), ''];
        $this->spanId = bin2hex(random_bytes(8));
        $this->seq = $instance->next();
        $this->start = now();
    }

    /** Notes that the request has lasted until now. Nothing tells when a stream ends, so its span ends with its last call. */
    public function touch(): void
    {
        $this->end = now();
    }

    public function add(Call $call, ?string $session): void
    {
        if (\count($this->spans) >= self::BATCH) {
            $this->flush();
            $this->exporter->connect();
        }
        $this->spans[] = $this->span("store $call->op", self::CLIENT, bin2hex(random_bytes(8)), $this->spanId, $call->start, $call->end, [
            'mcpdiag.seq' => $call->seq,
            'mcp.session.id' => $session,
            'mcpdiag.op' => $call->op,
            'mcpdiag.key' => pseudonym($call->key),
            'mcpdiag.store' => $call->store ?: null,
            'mcpdiag.size' => $call->size,
            'mcpdiag.fp' => $call->fingerprint,
            'mcpdiag.ttl_ms' => $call->ttlMs,
            'mcpdiag.lock_wait_ms' => $call->waitMs,
            'mcpdiag.miss' => $call->miss ?: null,
            'mcpdiag.buffered' => $call->buffered ?: null,
            'error.type' => $call->error,
        ]);
        if (null !== $this->end) {
            $this->touch();
        }
    }

    public function end(array $attributes): void
    {
        if ($this->ended) {
            return;
        }
        $this->ended = true;
        $name = $attributes['mcp.method.name'] ?? $attributes['http.request.method'];
        $this->spans[] = $this->span($name, self::SERVER, $this->spanId, $this->parentId, $this->start, $this->end ?? now(), ['mcpdiag.seq' => $this->seq] + $attributes);
        $this->flush();
    }

    private function flush(): void
    {
        $batch = ['resourceSpans' => [[
            'resource' => ['attributes' => self::encode(['service.name' => setting('OTEL_SERVICE_NAME') ?: 'mcp-server'])],
            'scopeSpans' => [['scope' => ['name' => 'mcpdiag'], 'spans' => $this->spans]],
        ]]];
        $this->spans = [];
        $this->exporter->send(json_encode($batch, \JSON_INVALID_UTF8_SUBSTITUTE));
    }

    private function span(string $name, int $kind, string $id, string $parentId, int $start, int $end, array $attributes): array
    {
        return [
            'traceId' => $this->traceId, 'spanId' => $id, 'parentSpanId' => $parentId,
            'name' => substr($name, 0, 128), 'kind' => $kind,
            'startTimeUnixNano' => (string) $start, 'endTimeUnixNano' => (string) $end,
            'attributes' => self::encode(['mcpdiag.instance' => $this->instance->id] + $attributes),
            'status' => ['code' => isset($attributes['error.type']) ? self::STATUS_ERROR : 0],
        ];
    }

    private static function encode(array $attributes): array
    {
        $list = [];
        foreach ($attributes as $key => $value) {
            if (null !== $value && '' !== $value) {
                $list[] = ['key' => $key, 'value' => match (true) {
                    \is_bool($value) => ['boolValue' => $value],
                    \is_int($value) => ['intValue' => (string) $value],
                    default => ['stringValue' => substr($value, 0, 128)],
                }];
            }
        }

        return $list;
    }
}

/**
 * Sends batches to a collector, and never waits for it.
 *
 * The connection opens while the request runs. A batch that it cannot take at once is dropped, which
 * leaves a gap in the sequence numbers. PHP can only wait for a name's lookup, so the host must be an address.
 */
final class Exporter
{
    private ?string $address = null;
    /** @var resource|false|null */
    private $socket;

    public function __construct(string $url)
    {
        $valid = preg_match('~^http://([^/]+):(\d+)(?:/|/v1/traces)?$~D', $url, $match);
        $host = $valid ? str_replace('localhost', '127.0.0.1', $match[1]) : '';
        if (false === filter_var(trim($host, '[]'), \FILTER_VALIDATE_IP)) {
            error_log('mcpdiag: no spans are sent, because the collector is not of the form http://IP-ADDRESS:PORT');

            return;
        }
        $this->address = "$host:$match[2]";
        $this->connect();
    }

    public function connect(): void
    {
        if (null !== $this->address) {
            $flags = \STREAM_CLIENT_CONNECT | \STREAM_CLIENT_ASYNC_CONNECT;
            $this->socket = quietly(fn () => stream_socket_client("tcp://$this->address", timeout: 0, flags: $flags));
        }
    }

    public function send(string $json): void
    {
        [$socket, $this->socket] = [$this->socket, null];
        if (!$socket) {
            return;
        }
        $head = "POST /v1/traces HTTP/1.1\r\nHost: $this->address\r\nConnection: close\r\nContent-Type: application/json\r\n";
        quietly(static function () use ($socket, $head, $json): void {
            stream_set_blocking($socket, false);
            fwrite($socket, $head.'Content-Length: '.\strlen($json)."\r\n\r\n".$json);
            fclose($socket);
        });
    }
}
