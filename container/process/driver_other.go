//go:build !linux

package process

import (
	"errors"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

func open(string) (driver.Driver, error) {
	return nil, errors.New("the process engine needs Linux")
}
