// Records through a third-party client, which builds its interface from our /json/protocol.
const connect = require('chrome-remote-interface');

(async () => {
  const client = await connect({host: '127.0.0.1', port: Number(process.argv[2])});
  const {HeapProfiler, Profiler} = client, chunks = [];
  HeapProfiler.addHeapSnapshotChunk(({chunk}) => chunks.push(chunk));
  await Profiler.enable();
  await Profiler.start();
  await HeapProfiler.startSampling();
  await new Promise(resolve => setTimeout(resolve, 700));
  const heap = await HeapProfiler.stopSampling(), cpu = await Profiler.stop();
  await HeapProfiler.takeHeapSnapshot();
  await client.close();
  console.log(JSON.stringify([heap.profile, cpu.profile, JSON.parse(chunks.join(''))]));
})();
