// Command playground is a small service on the library: POST a Python program to /run,
// and get its verdict and output.
//
//	echo python:3.13-slim > image.txt
//	go run ./examples/playground -image-file image.txt
//	curl --data-binary 'print(6 * 7)' localhost:8080/run
//
// It answers 503 when too many callers wait, rolls over to the image in that file at
// SIGHUP, and finishes its requests at SIGTERM. /metrics is for Prometheus, and with
// -trace it prints OpenTelemetry spans. It has no authentication.
package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

var (
	listen    = flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	imageFile = flag.String("image-file", "image.txt", "the file that names the image")
	printing  = flag.Bool("trace", false, "print spans on stdout")
)

func main() {
	flag.Parse()
	log := zerolog.New(os.Stderr).With().Timestamp().Logger()
	if err := run(log); err != nil {
		log.Fatal().Err(err).Send()
	}
}

func run(log zerolog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	spans := sdktrace.NewTracerProvider()
	if *printing {
		exporter, err := stdouttrace.New()
		if err != nil {
			return err
		}
		spans.RegisterSpanProcessor(sdktrace.NewSimpleSpanProcessor(exporter))
	}
	image, err := readImage()
	if err != nil {
		return err
	}
	config := pool.Config{Spec: container.Spec{Image: image, Preload: "python"}, MinIdle: 2, MaxSize: 4, MaxWaiting: 16, Logger: log}
	s, err := newService(ctx, config, spans)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return errors.Join(err, s.pool.Close())
	}

	go func() {
		for range hangUps {
			image, err := readImage()
			if err == nil {
				err = s.rollOver(ctx, image)
			}
			log.Err(err).Str("image", image).Msg("rollover")
		}
	}()
	return s.serve(ctx, listener)
}

func readImage() (string, error) {
	text, err := os.ReadFile(*imageFile)
	return strings.TrimSpace(string(text)), err
}
