import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes the sample that producers.test.ts expects, once for each compression, into a partition of its own. */
public class Produce {
  public static void main(String[] args) throws Exception {
    var compressions = List.of("none", "gzip", "snappy", "lz4", "zstd");
    for (int partition = 0; partition < compressions.size(); partition++) {
      var settings = new Properties();
      settings.put("bootstrap.servers", args[0]);
      settings.put("compression.type", compressions.get(partition));
      settings.put("batch.size", "500000");
      settings.put("linger.ms", "1000");
      try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        for (int n = 0; n < 1000; n++) {
          var key = n % 3 == 0 ? null : "k" + n;
          var value = n % 10 == 9 ? null : ("é" + n).repeat(n % 150);
          var record = new ProducerRecord<>(args[1], partition, 1709640000000L - n * 5000000L, key, value);
          if (n % 2 == 0) record.headers().add(new RecordHeader("n", ("" + n).getBytes()));
          producer.send(record);
          if (n < 3) producer.flush();
        }
      }
    }
  }
}
