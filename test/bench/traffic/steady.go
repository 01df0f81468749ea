package traffic

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// Steady is a load of good reviews, each of which must be pinned.
type Steady struct {
	Server
	Requests []Request
	Clients  int
	// Every is the time between one client's reviews.
	Every time.Duration
}

// reviewsPerConnection makes clients reconnect now and then, and so meet each new certificate.
const reviewsPerConnection = 200

// Tally is what became of a steady load.
type Tally struct {
	Latencies    []time.Duration
	Failed       int
	FirstFailure error
	// Certificates holds the serial numbers that were served.
	Certificates map[string]bool
}

// Run keeps up the load until ctx ends.
func (s Steady) Run(ctx context.Context) Tally {
	tally := Tally{Certificates: map[string]bool{}}
	var mu sync.Mutex
	var clients sync.WaitGroup
	for number := range s.Clients {
		clients.Go(func() {
			var client *Client
			pace := time.Tick(s.Every)
			for i := number; ctx.Err() == nil; i++ {
				<-pace
				start := time.Now()
				err := s.review(&client, s.Requests[i%len(s.Requests)])
				took := time.Since(start)
				mu.Lock()
				if tally.Latencies = append(tally.Latencies, took); err != nil {
					tally.Failed, tally.FirstFailure = tally.Failed+1, cmp.Or(tally.FirstFailure, err)
				} else {
					tally.Certificates[client.ConnectionState().PeerCertificates[0].SerialNumber.String()] = true
				}
				mu.Unlock()
				if client != nil && (err != nil || i%reviewsPerConnection == 0) {
					_ = client.Close()
					client = nil
				}
			}
			if client != nil {
				_ = client.Close()
			}
		})
	}
	clients.Wait()
	return tally
}

func (s Steady) review(client **Client, request Request) (err error) {
	if *client == nil {
		if *client, err = s.Connect(); err != nil {
			return err
		}
	}
	answer, err := (*client).Do(request)
	if err != nil {
		return err
	}
	return Pinned(answer)
}
