package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/model"
)

func probeOptions(f flags) (options probes.Options, err error) {
	// No probe lasts long enough to need keep-alives.
	dialer := &net.Dialer{KeepAlive: -1}
	options = probes.Options{Service: f.probeService, Timeout: f.probeTimeout, Dial: dialer.DialContext, HostAnswers: probes.HostAnswers}
	switch {
	case f.probeTimeout < probes.MinTimeout:
		return options, fmt.Errorf("--probe-timeout is %s: make it at least %s", f.probeTimeout, probes.MinTimeout)
	case f.probeService != "" && f.probeAddress == "":
		return options, errors.New("--probe-service needs --probe-address, to which that Service leads")
	case f.probeService != "" && !model.IsLabel(f.probeService):
		return options, fmt.Errorf("--probe-service is %s: name a Service in the controller's namespace", model.Quote(f.probeService))
	case f.probeAddress == "":
		return options, nil
	}
	options.Address, err = probes.ParseAddr(f.probeAddress)
	if err != nil {
		return options, fmt.Errorf("--probe-address: %w: give the pod's own, as [$(POD_IP)]:9154", err)
	}
	return options, nil
}

// respond answers probes at the address, if there is one. Once ctx ends, the replies say that this replica is closing,
// and stop waits until the other members have heard that.
func respond(ctx context.Context, address netip.AddrPort) (responder *probes.Responder, stop func(), err error) {
	responder = &probes.Responder{}
	if !address.IsValid() {
		return responder, func() {}, nil
	}
	config := net.ListenConfig{KeepAlive: -1}
	listener, err := config.Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, nil, fmt.Errorf("--probe-address: %w", err)
	}
	go responder.Serve(listener)
	context.AfterFunc(ctx, responder.SayClosing)
	return responder, func() {
		if ctx.Err() != nil {
			time.Sleep(probes.Linger)
		}
		_ = listener.Close()
	}, nil
}
