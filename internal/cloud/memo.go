package cloud

import "sync"

// memo caches the results of AWS calls from one reading of the groups to the next. It drops those that a reading did not use.
type memo[K comparable, V any] struct {
	mu                sync.Mutex
	previous, current map[K]*memoEntry[V]
}

type memoEntry[V any] struct {
	once  sync.Once
	value V
	err   error
	known bool
}

// nextReading starts a reading. Failures are forgotten, so that those calls are made again.
func (m *memo[K, V]) nextReading() { m.previous, m.current = m.current, map[K]*memoEntry[V]{} }

// has reports whether get would answer without a fetch.
func (m *memo[K, V]) has(key K) bool { return m.entry(key).known }

// get calls fetch at most once for each key in one read of the groups, even for concurrent callers.
func (m *memo[K, V]) get(key K, fetch func() (V, error)) (V, error) {
	entry := m.entry(key)
	entry.once.Do(func() {
		entry.value, entry.err = fetch()
		entry.known = entry.err == nil
	})
	return entry.value, entry.err
}

// put records the result of a call that was made for many keys. A key that has a result keeps it.
func (m *memo[K, V]) put(key K, value V, err error) {
	_, _ = m.get(key, func() (V, error) { return value, err })
}

func (m *memo[K, V]) entry(key K) *memoEntry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.current[key]; entry != nil {
		return entry
	}
	entry := m.previous[key]
	if entry == nil || !entry.known {
		entry = &memoEntry[V]{}
	}
	m.current[key] = entry
	return entry
}
