FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The end-to-end tests build their decom with this line.
RUN CGO_ENABLED=0 go build -o /out/decom .

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/decom /decom
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/decom"]
