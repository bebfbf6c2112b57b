<?php

// Stand-ins for the two names that the drop-in takes from the PHP MCP SDK and its dependencies.

namespace Mcp\Server\Session {
    use Symfony\Component\Uid\Uuid;

    interface SessionStoreInterface
    {
        public function exists(Uuid $id): bool;

        public function read(Uuid $id): string|false;

        public function write(Uuid $id, string $data): bool;

        public function destroy(Uuid $id): bool;

        public function gc(): array;
    }
}

namespace Http\Discovery {
    use Nyholm\Psr7\Factory\Psr17Factory;

    final class Psr17FactoryDiscovery
    {
        public static function findResponseFactory(): Psr17Factory
        {
            return new Psr17Factory();
        }

        public static function findStreamFactory(): Psr17Factory
        {
            return new Psr17Factory();
        }
    }
}
