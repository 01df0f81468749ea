package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// Moto is one running AWS emulator, which any number of [AWS] accounts share.
type Moto struct {
	process  *Process
	url      string
	accounts atomic.Int64
	// catalog holds the slow answers that are the same for every account.
	catalog sync.Map // request body → func() reply
}

// StartMoto starts the emulator.
func StartMoto(ctx context.Context) (*Moto, error) {
	address := FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	process, err := Command{
		Program: "moto_server", Args: []string{"--host", host, "--port", port},
		Env: []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false"}, // It would load them for each account.
	}.Launch()
	if err != nil {
		return nil, err
	}
	m := &Moto{process: process, url: "http://" + address}
	err = process.await(ctx, func() error {
		_, err := httpGet(m.url + "/moto-api/")
		return err
	})
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// Stop ends the emulator.
func (m *Moto) Stop() { m.process.Kill() }

// forward passes a request on. It goes through even if its caller has died,
// as a call that has reached AWS does.
func (m *Moto) forward(account string, r *request) reply {
	answer, err := m.roundTrip(account, r)
	if err != nil {
		return r.refuse(http.StatusBadGateway, "EmulatorUnreachable", "%v", err)
	}
	return answer
}

func (m *Moto) roundTrip(account string, r *request) (reply, error) {
	out, err := http.NewRequest(r.http.Method, m.url+r.http.URL.RequestURI(), bytes.NewReader(r.Body))
	if err != nil {
		return reply{}, err
	}
	out.Header.Set("Authorization", r.http.Header.Get("Authorization")) // It names the service and the region.
	out.Header.Set("Content-Type", r.http.Header.Get("Content-Type"))
	out.Header.Set("X-Moto-Account-Id", account)
	response, err := http.DefaultClient.Do(out)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{}, fmt.Errorf("read moto's answer: %w", err)
	}
	return reply{response.StatusCode, response.Header.Get("X-Amzn-Errortype"), body}, nil
}

func (m *Moto) forwardOnce(account string, r *request) reply {
	key := r.region + " " + r.Params.Encode()
	answer, _ := m.catalog.LoadOrStore(key, sync.OnceValue(func() reply { return m.forward(account, r) }))
	return answer.(func() reply)()
}
